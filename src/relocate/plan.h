#pragma once

#include <vector>

#include "relocate/inventory.h"

namespace lakefeed::relocate {

// The files of one round, and which of them are gone or damaged.
class Plan {
 public:
  // Looks for the census's new files, and reads those whose size is not the recorded one.
  explicit Plan(Inventory& inventory);

  const std::vector<Inventory::Entry*>& files() const { return files_; }
  int64_t missing_history() const { return std::ssize(lost_history_); }

  // Throws kData if a live file is lost, or without `skips_history` any other that a version needs.
  void RequireWhole(bool skips_history) const;

 private:
  void CheckSizes();
  std::string Describe(const std::vector<const Inventory::Entry*>& lost) const;

  Inventory& inventory_;
  std::vector<Inventory::Entry*> files_;
  std::vector<const Inventory::Entry*> lost_live_;
  std::vector<const Inventory::Entry*> lost_history_;
};

}  // namespace lakefeed::relocate
