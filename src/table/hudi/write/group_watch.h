#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "table/hudi/file_slices.h"

namespace lakefeed::hudi {

// Follows which file groups are changed by the commits that complete on a timeline.
class GroupWatch {
 public:
  // Has an entry for each group that was written or replaced. The value is the group's new base file if the group now
  // surely consists of that alone, and otherwise nothing.
  using Touches = std::map<GroupId, std::optional<SliceFile>>;

  // Starts watching from the timeline as it is now.
  explicit GroupWatch(const Timeline& timeline);

  // The groups changed by the writes that have completed since the last call, or since construction. Returns nothing if
  // that cannot be told, because instants were archived unseen, or undone.
  std::optional<Touches> Advance(const Timeline& timeline);

 private:
  std::set<std::string> completed_;
  std::set<std::string> pending_;
};

// A pending compaction or clustering that another engine has planned for one of `groups`, or null.
const Instant* PlannedRewriteOf(const Timeline& timeline, const std::set<GroupId>& groups);
// Throws kUnavailable if another engine has planned a compaction or a clustering of one of `groups`.
void RequireUnplanned(const Timeline& timeline, const std::set<GroupId>& groups);

}  // namespace lakefeed::hudi
