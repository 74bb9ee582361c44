#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "table/hudi/file_slices.h"

namespace lakefeed::hudi {

// Follows what commits do to file groups.
class GroupWatch {
 public:
  // For each group that was written or replaced, the name of its last file; empty if it was replaced.
  using Touches = std::map<GroupId, std::string>;

  explicit GroupWatch(const Timeline& timeline);

  // Of the writes that have completed since the last look. Nothing if some were archived unseen, or undone.
  std::optional<Touches> Advance(const Timeline& timeline);

 private:
  std::set<std::string> completed_;
  std::set<std::string> pending_;
};

// The groups that a compaction or a delete of ours has left without rows. New rows go there first, so that the number
// of groups stays flat with no replace commit, which could not be archived until the files that it replaced expire.
class VacantGroups {
 public:
  // Each with the time of its empty file. The first call lists the table's files.
  const std::map<GroupId, std::string>& In(const Timeline& timeline);

 private:
  std::optional<GroupWatch> watch_;
  std::map<GroupId, std::string> groups_;
};

// Throws kUnavailable if another engine has planned a compaction or a clustering of one of these.
void RequireUnplanned(const Timeline& timeline, const std::set<GroupId>& groups);

}  // namespace lakefeed::hudi
