#include "table/hudi/write/group_watch.h"

#include <algorithm>

#include "base/json.h"

namespace lakefeed::hudi {

GroupWatch::GroupWatch(const Timeline& timeline) {
  for (const auto& [time, write] : timeline.writes()) (write.is_completed() ? completed_ : pending_).insert(time);
}

std::optional<GroupWatch::Touches> GroupWatch::Advance(const Timeline& timeline) {
  const GroupWatch before = std::exchange(*this, GroupWatch(timeline));
  const auto was_undone = [&](const std::string& time) {
    return time >= timeline.start() && !completed_.contains(time);
  };
  const auto may_be_archived = [&](const std::string& time) {
    return time < timeline.start() && timeline.WriteAt(time) == nullptr;
  };
  if ((!before.completed_.empty() && !completed_.contains(*before.completed_.rbegin())) ||
      std::ranges::any_of(before.completed_, was_undone) || std::ranges::any_of(before.pending_, may_be_archived))
    return std::nullopt;
  Touches touches;
  for (const std::string& time : completed_) {
    if (before.completed_.contains(time)) continue;
    const auto commit = timeline.ReadDetails(timeline.writes().at(time).completed_key);
    if (!commit) return std::nullopt;
    for (const auto& [partition, stats] : Member(*commit, "partitionToWriteStats").items()) {
      for (const Json& stat : stats) {
        const std::string path = MemberOr<std::string>(stat, "path", "");
        const GroupId group(partition, MemberOr<std::string>(stat, "fileId", ""));
        const auto name = FileName::Parse(BaseName(path));
        // A log may have been written after the base file of an instant that began later.
        const bool is_simple = name && name->log_version < 0 && (!touches.contains(group) || touches[group]);
        const std::string key = fmt::format("{}{}{}", partition, partition.empty() ? "" : "/", BaseName(path));
        touches[group] = is_simple
                             ? std::optional(SliceFile{key, name->time, MemberOr(stat, "fileSizeInBytes", INT64_MAX)})
                             : std::nullopt;
      }
    }
    for (const auto& [partition, ids] : Member(*commit, "partitionToReplaceFileIds").items()) {
      for (const Json& id : ids) touches[{partition, id}].reset();
    }
  }
  return touches;
}

const Instant* PlannedRewriteOf(const Timeline& timeline, const std::set<GroupId>& groups) {
  for (const auto& [time, write] : timeline.writes()) {
    if (write.is_completed() || write.requested_key.empty() ||
        !(write.replaces() || write.action.ends_with("compaction")))
      continue;
    const std::string plan = DumpJson(timeline.ReadDetails(write.requested_key).value_or(Json()));
    if (std::ranges::any_of(groups, [&](const GroupId& group) { return plan.contains('"' + group.second + '"'); }))
      return &write;
  }
  return nullptr;
}

void RequireUnplanned(const Timeline& timeline, const std::set<GroupId>& groups) {
  const Instant* const planned = PlannedRewriteOf(timeline, groups);
  if (planned == nullptr) return;
  throw Error(ErrorKind::kUnavailable,
              "cannot change the files of {} that the {} {} is to rewrite; let Hudi finish that, and run again",
              timeline.store().root().ToString(), planned->action, planned->time);
}

}  // namespace lakefeed::hudi
