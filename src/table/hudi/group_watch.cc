#include "table/hudi/group_watch.h"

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
        const auto [touch, is_new] = touches.try_emplace({partition, MemberOr<std::string>(stat, "fileId", "")});
        if (is_new || !touch->second.empty()) touch->second = path.empty() ? "unknown" : BaseName(path);
      }
    }
    for (const auto& [partition, ids] : Member(*commit, "partitionToReplaceFileIds").items()) {
      for (const Json& id : ids) touches[{partition, id}] = "";
    }
  }
  return touches;
}

const std::map<GroupId, std::string>& VacantGroups::In(const Timeline& timeline) {
  const auto note = [&](const GroupId& group, std::string_view file) {
    const auto name = FileName::Parse(file);
    name && name->is_vacant() ? void(groups_[group] = name->time) : void(groups_.erase(group));
  };
  // A failure leaves no watch, so that the next call begins anew.
  std::optional<GroupWatch> watch = std::exchange(watch_, std::nullopt);
  if (const auto touches = watch ? watch->Advance(timeline) : std::nullopt) {
    for (const auto& [group, file] : *touches) note(group, file);
  } else {
    watch.emplace(timeline);
    groups_.clear();
    Timeline listed = timeline;
    for (const FileSlice& slice : timeline.end().empty() ? std::vector<FileSlice>() : ListSlices(listed, "")) {
      if (slice.base && slice.logs.empty()) note(slice.group, BaseName(slice.base->key));
    }
  }
  watch_ = std::move(watch);
  return groups_;
}

void RequireUnplanned(const Timeline& timeline, const std::set<GroupId>& groups) {
  for (const auto& [time, write] : timeline.writes()) {
    if (write.is_completed() || write.requested_key.empty() ||
        !(write.replaces() || write.action.ends_with("compaction")))
      continue;
    const std::string plan = DumpJson(timeline.ReadDetails(write.requested_key).value_or(Json()));
    if (std::ranges::none_of(groups, [&](const GroupId& group) { return plan.contains('"' + group.second + '"'); }))
      continue;
    throw Error(ErrorKind::kUnavailable,
                "cannot change the files of {} that the {} {} is to rewrite; let Hudi finish that, and run again",
                timeline.store().root().ToString(), write.action, time);
  }
}

}  // namespace lakefeed::hudi
