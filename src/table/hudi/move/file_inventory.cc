#include "table/hudi/move/file_inventory.h"

#include <algorithm>
#include <unordered_map>

#include "base/json.h"
#include "base/text.h"
#include "table/hudi/file_slices.h"
#include "table/hudi/read/hudi_reader.h"

namespace lakefeed::hudi {
namespace {

// Slices take about 1.5 KB each while they are worked out.
constexpr size_t kGroupsAtOnce = 100'000;

// A log of captured changes counts as a log.
std::optional<FileName> ParseAnyName(std::string_view key) {
  const std::string_view name = BaseName(key);
  return FileName::Parse(name.ends_with(".cdc") ? name.substr(0, name.size() - 4) : name);
}

NamedFile MarkAt(const Timeline& timeline, const std::string& key) {
  return {.path = timeline.store().Describe(key), .need = Need::kOptional};
}

// Version 6 appends to its logs where the store can.
NamedFile FileAt(const Timeline& timeline, const std::string& key, const FileName& name, Need need) {
  const bool may_grow = name.log_version >= 0 && timeline.config().has_first_layout();
  return {.path = timeline.store().Describe(key),
          .need = need,
          .carriage = may_grow ? Carriage::kGrowing : Carriage::kCopied,
          .is_parquet = name.extension == "parquet"};
}

class DataInventory {
 public:
  DataInventory(Timeline& timeline, const NamedFileVisitor& visit) : timeline_(timeline), visit_(visit) {}

  std::set<std::string> Run() {
    for (const auto& [time, write] : timeline_.writes()) {
      if (write.is_completed()) ReadClaims(write);
    }
    ListDataFolders(timeline_.store(), false, [&](const ObjectInfo& object) {
      if (BaseName(object.key).starts_with(kPartitionMarkName)) return visit_(MarkAt(timeline_, object.key));
      const auto name = ParseAnyName(object.key);
      if (!name || !IsCommitted(*name)) return;
      NamedFile file = FileAt(timeline_, object.key, *name, Need::kHistory);
      if (const auto claim = claims_.find(object.key); claim != claims_.end()) {
        std::tie(file.bytes, file.rows) = claim->second;
        if (file.bytes < 0 || file.bytes == object.size) claims_.erase(claim);
      }
      // Hudi skips an empty base file that no commit names.
      file.is_parquet &= object.size > 0;
      visit_(file);
    });
    return claims_.empty() ? std::set<std::string>() : VisitMissing();
  }

 private:
  void ReadClaims(const Instant& write) {
    const auto commit = timeline_.ReadDetails(write.completed_key);
    if (!commit) throw ObjectChanged(timeline_.store().Describe(write.completed_key), true);
    for (const auto& [partition, ids] : Member(*commit, "partitionToReplaceFileIds").items()) {
      for (const Json& id : ids) replaced_.emplace(partition, id);
    }
    for (const auto& [partition, stats] : Member(*commit, "partitionToWriteStats").items()) {
      for (const Json& stat : stats) {
        const std::string path = MemberOr<std::string>(stat, "path", "");
        const auto name = FileName::Parse(BaseName(path));
        const auto rows = MemberOr<int64_t>(stat, "numWrites", -1);
        if (!name || (name->log_version >= 0 && rows + MemberOr<int64_t>(stat, "numDeletes", 0) <= 0)) continue;
        const auto bytes = MemberOr<int64_t>(stat, "fileSizeInBytes", 0);
        claims_[fmt::format("{}{}{}", partition, partition.empty() ? "" : "/", BaseName(path))] = {
            bytes > 0 && name->log_version < 0 ? bytes : -1, rows};
      }
    }
  }

  // A log of version 6 bears the time of its slice, which a compaction begins as soon as it is planned.
  bool IsCommitted(const FileName& name) const {
    const Instant* const write = timeline_.WriteAt(name.time);
    return timeline_.IsVisible(name.time) || (name.log_version >= 0 && timeline_.config().has_first_layout() &&
                                              write != nullptr && write->action == "compaction");
  }

  // A file is live unless its group was replaced, or has a later base file.
  std::set<std::string> VisitMissing() {
    std::map<GroupId, std::string> base_times;
    for (const auto& [key, claim] : claims_) base_times[{PartitionOf(key), ParseAnyName(key).value_or(FileName()).id}];
    ListDataFolders(timeline_.store(), true, [&](const ObjectInfo& object) {
      const auto name = FileName::Parse(BaseName(object.key));
      if (!name || name->log_version >= 0 || !timeline_.IsVisible(name->time)) return;
      if (const auto group = base_times.find({PartitionOf(object.key), name->id}); group != base_times.end())
        group->second = std::max(group->second, name->time);
    });
    const std::string first_kept = FirstKeptInstant(timeline_);
    const std::vector<std::string> given_up = timeline_.config().List(kLostHistoryKey);
    std::set<std::string> lost;
    for (const auto& [key, claim] : claims_) {
      const FileName name = ParseAnyName(key).value_or(FileName());
      const GroupId group{PartitionOf(key), name.id};
      const bool is_live = !replaced_.contains(group) && base_times[group] <= name.time;
      if (!is_live && name.time < first_kept) continue;
      const Need old = std::ranges::contains(given_up, name.time) ? Need::kVacuumable : Need::kHistory;
      NamedFile file = FileAt(timeline_, key, name, is_live ? Need::kLive : old);
      file.bytes = claim.first;
      visit_(file);
      if (!is_live) lost.insert(name.time);
    }
    return lost;
  }

  Timeline& timeline_;
  const NamedFileVisitor& visit_;
  std::unordered_map<std::string, std::pair<int64_t, int64_t>>
      claims_;  // bytes and rows, until the file is listed with that size
  std::set<GroupId> replaced_;
};

}  // namespace

std::set<std::string> VisitDataFiles(Timeline& timeline, const NamedFileVisitor& visit) {
  try {
    return DataInventory(timeline, visit).Run();
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::kData, "a commit of {} is damaged ({}); restore its timeline",
                timeline.store().root().ToString(), Excerpt(error.what()));
  }
}

void VisitLiveFiles(const Timeline& timeline, const NamedFileVisitor& visit) {
  std::set<GroupId> groups;
  Timeline listed = timeline;
  VisitDataFiles(listed, [&](const NamedFile& file) {
    const std::string key = timeline.store().root().RelativePath(Location::Parse(file.path));
    const auto name = ParseAnyName(key);
    if (!name || file.need == Need::kLive) return visit(file);
    groups.emplace(PartitionOf(key), name->id);
  });
  while (!groups.empty()) {
    std::set<GroupId> some;
    while (!groups.empty() && some.size() < kGroupsAtOnce) some.insert(groups.extract(groups.begin()));
    for (const FileSlice& slice : ListSlices(listed, timeline.end(), &some)) {
      std::vector<SliceFile> files = slice.logs;
      if (slice.base) files.push_back(*slice.base);
      for (const SliceFile& file : files)
        visit(FileAt(timeline, file.key, ParseAnyName(file.key).value_or(FileName()), Need::kLive));
    }
    if (listed.CompletedTimes() != timeline.CompletedTimes())
      throw ObjectChanged(timeline.store().Describe(timeline.config().timeline_folder()), false);
  }
}

}  // namespace lakefeed::hudi
