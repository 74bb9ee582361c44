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

struct MoveTerms {
  Placement placement;
  // Its `path` is the new root. With a catalog, its `table` is the name to register, or else the table's own.
  TableAddress to;
  std::string to_spelling;             // of the new root, for metadata
  std::shared_ptr<FileAccess> access;  // to that
  bool has_same_access = false;        // as to the source, by their storage keys
  bool is_current_only = false;
  bool is_data_only = false;
  // The table itself changes, in place of a second one that appears.
  bool is_in_place = false;
  bool may_drop_entry = false;  // in a catalog that can switch a table only by registering it anew
  int transfers = kRequestConcurrency;
  // Values for properties that the table has, where its format can change them. They may change between rounds.
  std::map<std::string, std::string> new_properties = {};

  // For the other formats. Throws kConfig.
  void RefuseIcebergTerms(std::string_view format) const {
    if (is_data_only || to.has_catalog())
      throw Error(ErrorKind::kConfig, "--as and --data-only are for Iceberg tables, and this is a {} table", format);
  }
};

// Names commits, in any way that tells one from all others.
using CommitNames = std::set<std::string>;

// The true size of a file that a survey has named, by its key; nothing if it is gone or damaged.
using SizeFinder = std::function<std::optional<int64_t>(const std::string& key)>;

// A format's part in moving a table, in rounds: Pin, TakeInventory, the copying of files, Prepare, and Publish. A round
// may end after any step, and the next then has less to do. One thread at a time.
class TableMove {
 public:
  virtual ~TableMove() = default;

  // Tells the table from another that is later made in its place.
  virtual std::string TableId() const = 0;
  // Names the table's version as of its last Refresh.
  virtual std::string Version() const = 0;
  // Whether the table is at the new place already, after a move in place.
  virtual bool HasArrived() const { return false; }
  // Ends such a move that was cut off after its switch.
  virtual void FinishArrival() {}
  // Whether the table's writers put their files at the destination.
  virtual bool WritesToDestination() const { return false; }
  virtual bool sets_properties() const { return false; }
  // Whether a file need not move.
  virtual bool Stays(const Location& /*file*/) const { return false; }

  // Takes that version for this round.
  virtual void Pin() = 0;
  // The newest commits at the destination. Publish adds only to these.
  virtual CommitNames ReadDestination() = 0;
  // Visits the files to move. It may leave out those that an earlier round has prepared.
  virtual void TakeInventory(const NamedFileVisitor& visit) = 0;
  // Once the files are copied, writes all that shows no table yet. Gives the commits that ReadDestination may find
  // during or after Publish.
  virtual CommitNames Prepare(const SizeFinder& size_of) = 0;
  // False if the source or the destination has changed in a way that needs another round.
  virtual bool Publish() = 0;

  // Where that can be done, keeps the source's writers waiting until Publish or Release.
  virtual void Hold() {}
  virtual void Release() {}
};

}  // namespace lakefeed
