#pragma once

#include <vector>

#include "table/delta/delta_log.h"
#include "table/file_access.h"
#include "table/named_file.h"

namespace lakefeed::delta {

// The commits, checkpoints, checksums and compacted ranges up to the version that `log` has loaded, in order.
std::vector<ObjectInfo> ListRetainedLog(const DeltaLog& log);

// Finds the files that a log's actions name. The arguments must outlive it.
class LogInventory {
 public:
  // `log` has just been loaded. `see` gets each action too, and is thread-safe.
  LogInventory(const DeltaLog& log, const FileAccess& access, const NamedFileVisitor& visit,
               ActionVisitor see = nullptr)
      : log_(log), access_(access), visit_(visit), see_(std::move(see)) {}

  void VisitLive() const;
  // Those of every version from this one on that the listed log can still give. Throws ObjectChanged.
  void VisitHistory(const std::vector<ObjectInfo>& listing, int64_t from_version) const;
  // Those that these commits add, with their change feed.
  void VisitCommits(const std::vector<int64_t>& versions, Need need, bool with_removed) const;

 private:
  void VisitAction(const std::string& name, Json& action, Need need) const;

  const DeltaLog& log_;
  const FileAccess& access_;
  const NamedFileVisitor& visit_;
  ActionVisitor see_;
};

}  // namespace lakefeed::delta
