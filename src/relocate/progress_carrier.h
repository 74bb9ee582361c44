#pragma once

#include <map>
#include <string>

#include "progress/attempt.h"
#include "relocate/copier.h"
#include "table/move.h"
#include "table/table.h"

namespace lakefeed::relocate {

// Moves the progress of the pipelines that write a table.
class ProgressCarrier {
 public:
  // The table and the terms must outlive it. It sets their `new_properties`, if those can be used.
  ProgressCarrier(Table& table, MoveTerms& terms, bool sets_properties)
      : table_(table), terms_(terms), sets_properties_(sets_properties) {}

  // Refreshes the table, and notes each pipeline's last commit in that version.
  void RefreshTable();
  // Throws kConfig if a folder outside the new root that it would write to is in use.
  void RequireFree() const;
  // Throws ObjectChanged if a pipeline has gone on, and tidied away the state of that commit.
  void Carry(Copier& copier, const std::function<bool()>& has_moved_on) const;
  // Says what is left where it is.
  void Explain() const;

 private:
  struct Pipeline {
    Location from;  // its own folder
    Location to;
    bool stays = false;
    Attempt committed = {};
  };

  std::map<std::string, Pipeline> FindPipelines();
  std::shared_ptr<ObjectStore> Source(const Location& folder) const;

  Table& table_;
  MoveTerms& terms_;
  const bool sets_properties_;
  std::map<std::string, Pipeline> pipelines_;
};

}  // namespace lakefeed::relocate
