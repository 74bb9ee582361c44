#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "table/file_access.h"
#include "table/named_file.h"
#include "table/placement.h"

namespace lakefeed {

// Where a table is to move, and how: what a relocation tells the format's TableMove.
struct MoveTerms {
  Placement placement;  // gives each file its key below the new root
  // `to.path` is the new root. With a catalog, `to.table` is the name to register, or in a move in place the table's
  // own name.
  TableAddress to;
  std::string to_spelling;             // the new root, as metadata is to spell it
  std::shared_ptr<FileAccess> access;  // reaches the new root
  bool has_same_access = false;        // the storage options of the source and the destination give the same access
  bool is_current_only = false;        // move only the current version, and no history
  bool is_data_only = false;           // move only the data files, and leave the metadata where it is
  // If set, the table itself changes to use the new place. Otherwise a second table appears there.
  bool is_in_place = false;
  bool may_drop_entry = false;          // allow a catalog that cannot switch in place to drop and re-register the table
  int transfers = kRequestConcurrency;  // how many files are copied at once
  // New values for properties that the table has, used if TableMove::sets_properties. They may change between rounds.
  std::map<std::string, std::string> new_properties = {};

  // Throws kConfig if the terms ask for what only Iceberg can do. The other formats call it with their name.
  void RefuseIcebergTerms(std::string_view format) const {
    if (is_data_only || to.has_catalog())
      throw Error(ErrorKind::kConfig, "--as and --data-only are for Iceberg tables, and this is a {} table", format);
  }
};

// A set of commits. A format may name them in any way that tells each commit from all others.
using CommitNames = std::set<std::string>;

// Gives the actual size of a file that TakeInventory has named, by its key; nothing if the file is missing or damaged.
using SizeFinder = std::function<std::optional<int64_t>(const std::string& key)>;

// A format's part in moving a table. A move goes in rounds of these steps: Pin, TakeInventory, the caller's copying of
// the files, Prepare, and Publish. A round may end after any step, and the next then has less to do. One thread at a
// time.
class TableMove {
 public:
  virtual ~TableMove() = default;

  // Identifies the table, and differs for another table that is later made in its place.
  virtual std::string TableId() const = 0;
  // Names the table's version as of its last Refresh.
  virtual std::string Version() const = 0;
  // Whether a move in place has already switched the table to the new root.
  virtual bool HasArrived() const { return false; }
  // Completes a move in place that was interrupted after it switched the table.
  virtual void FinishArrival() {}
  // Whether the table's writers put their files at the destination.
  virtual bool WritesToDestination() const { return false; }
  // Whether the format applies MoveTerms::new_properties.
  virtual bool sets_properties() const { return false; }
  // Whether a file can stay where it is. Asked only in a move of data files alone.
  virtual bool Stays(const Location& /*file*/) const { return false; }

  // Chooses the table's version as of its last Refresh as the one that this round moves.
  virtual void Pin() = 0;
  // Reads the destination, and returns its newest commits. Publish adds only on top of these.
  virtual CommitNames ReadDestination() = 0;
  // Visits the files to move. It may leave out those that an earlier round has prepared.
  virtual void TakeInventory(const NamedFileVisitor& visit) = 0;
  // Called once the files are copied. Writes all the metadata that does not yet make a table visible. Returns the
  // commits that ReadDestination may find during or after Publish.
  virtual CommitNames Prepare(const SizeFinder& size_of) = 0;
  // Makes the pinned version visible at the destination. Returns false if the source or the destination has changed in
  // a way that needs another round.
  virtual bool Publish() = 0;

  // Keeps the source's writers waiting until Publish or Release, where the format and the catalog can do that.
  virtual void Hold() {}
  // Lets the source's writers continue after Hold. Does nothing if they are not held.
  virtual void Release() {}
};

}  // namespace lakefeed
