#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "table/hudi/file_slices.h"

namespace lakefeed::hudi {

// Follows what commits do to file groups.
class GroupWatch {
 public:
  // For each group that was written or replaced, the base file that it now consists of, if it is that simple.
  using Touches = std::map<GroupId, std::optional<SliceFile>>;

  explicit GroupWatch(const Timeline& timeline);

  // Of the writes that have completed since the last look. Nothing if some were archived unseen, or undone.
  std::optional<Touches> Advance(const Timeline& timeline);

 private:
  std::set<std::string> completed_;
  std::set<std::string> pending_;
};

// A compaction or a clustering that another engine has planned for one of these, or null.
const Instant* PlannedRewriteOf(const Timeline& timeline, const std::set<GroupId>& groups);
// Throws kUnavailable if there is one.
void RequireUnplanned(const Timeline& timeline, const std::set<GroupId>& groups);

}  // namespace lakefeed::hudi
