#pragma once

#include <vector>

#include "table/delta/delta_log.h"
#include "table/file_access.h"
#include "table/named_file.h"

namespace lakefeed::delta {

// Lists the log's commits, checkpoints, checksums and compacted ranges up to the version that `log` has loaded, sorted
// by key.
std::vector<ObjectInfo> ListRetainedLog(const DeltaLog& log);

// Finds the files that a Delta log's actions name, and passes them to a visitor.
class LogInventory {
 public:
  // `log` must have just been loaded. `log`, `access` and `visit` must outlive the inventory. If `see` is set, it gets
  // each file action too, and must be thread-safe.
  LogInventory(const DeltaLog& log, const FileAccess& access, const NamedFileVisitor& visit,
               ActionVisitor see = nullptr)
      : log_(log), access_(access), visit_(visit), see_(std::move(see)) {}

  // Visits the data files and deletion vectors of the loaded version.
  void VisitLive() const;
  // Visits the files of every version from `from_version` on that can still be read from `listing`, the result of
  // ListRetainedLog. Throws ObjectChanged if a listed log file is gone.
  void VisitHistory(const std::vector<ObjectInfo>& listing, int64_t from_version) const;
  // Visits the data files and change feed files that these commits add. With `with_removed`, also visits the files that
  // they remove, as optional. Throws ObjectChanged if a commit is gone.
  void VisitCommits(const std::vector<int64_t>& versions, Need need, bool with_removed) const;

 private:
  void VisitAction(const std::string& name, Json& action, Need need) const;

  const DeltaLog& log_;
  const FileAccess& access_;
  const NamedFileVisitor& visit_;
  ActionVisitor see_;
};

}  // namespace lakefeed::delta
