#pragma once

#include <map>
#include <string>

#include "progress/attempt.h"
#include "relocate/copier.h"
#include "table/move.h"
#include "table/table.h"

namespace lakefeed::relocate {

// Copies the stored progress of the pipelines that write a table, so that they can continue at its new place.
class ProgressCarrier {
 public:
  // `table` and `terms` must outlive the carrier. With `sets_properties`, RefreshTable may add properties to
  // `terms.new_properties` that say where each pipeline's progress will be.
  ProgressCarrier(Table& table, MoveTerms& terms, bool sets_properties)
      : table_(table), terms_(terms), sets_properties_(sets_properties) {}

  // Refreshes the table, finds its pipelines, and remembers each one's last commit as of that version.
  void RefreshTable();
  // Throws kConfig unless every folder that Carry would copy progress to is empty.
  void RequireFree() const;
  // Copies the progress that belongs to the commits that RefreshTable found. Throws ObjectChanged if a pipeline has
  // since committed again and removed that state as garbage. If the state is missing although `has_moved_on` says that
  // the table is unchanged, only warns.
  void Carry(Copier& copier, const std::function<bool()>& has_moved_on) const;
  // Warns of each pipeline whose progress stays in its `state_path` and is not copied.
  void Explain() const;

 private:
  struct Pipeline {
    Location from;  // the pipeline's progress folder at the source
    Location to;
    bool stays = false;      // the folder is the same for both places, so nothing is copied
    Attempt committed = {};  // the attempt that the table's marker names
  };

  std::map<std::string, Pipeline> FindPipelines();
  // Opens a progress folder at the source.
  std::shared_ptr<ObjectStore> Source(const Location& folder) const;

  Table& table_;
  MoveTerms& terms_;
  const bool sets_properties_;
  std::map<std::string, Pipeline> pipelines_;
};

}  // namespace lakefeed::relocate
