#pragma once

#include <vector>

#include "relocate/inventory.h"

namespace lakefeed::relocate {

// The files that one round of a relocation has to deal with, and which of them are missing or damaged.
class Plan {
 public:
  // Looks up the inventory's files that are not done yet. A Parquet file whose size is not the recorded one counts as
  // damaged only if its footer cannot be read. `inventory` must outlive the plan.
  explicit Plan(Inventory& inventory);

  // The files of this round, sorted by key. Missing ones are included.
  const std::vector<Inventory::Entry*>& files() const { return files_; }
  // How many files that only old versions need are missing or damaged.
  int64_t missing_history() const { return std::ssize(lost_history_); }

  // Throws kData if a file of the current version is missing or damaged. A lost file of an old version also throws
  // kData, or with `skips_history` only causes a warning.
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
