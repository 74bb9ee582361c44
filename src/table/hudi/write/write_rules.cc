#include "table/hudi/write/write_rules.h"

#include <algorithm>
#include <ranges>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "base/work/parallel.h"
#include "table/hudi/file_slices.h"
#include "table/hudi/write/pending_instant.h"

namespace lakefeed::hudi {
namespace {

constexpr const char* kEnableKey = "hoodie.metadata.enable";
constexpr const char* kReadyKey = "hoodie.table.metadata.partitions";
constexpr const char* kBuildingKey = "hoodie.table.metadata.partitions.inflight";
constexpr const char* kFolder = ".hoodie/metadata/";
constexpr const char* kItsConfigKey = ".hoodie/metadata/.hoodie/hoodie.properties";
constexpr int64_t kUnwatchedLifeMs = kHourMs;

// The index is a writer's option that the table need not record, but it shows in file ids: "00000003-...".
bool HasBuckets(const TableConfig& config, Timeline& timeline) {
  if (config.Text("hoodie.index.type") == "BUCKET" || config.Text("index.type") == "BUCKET") return true;
  for (const auto& [time, write] : timeline.writes() | std::views::reverse) {
    const std::string id =
        write.is_completed() ? MemberOr<std::string>(timeline.Summary(write.completed_key), "fileId", "") : "";
    if (!id.empty())
      return id.starts_with("0000") && id.find('-') == 8 && std::ranges::all_of(id.substr(0, 8), IsDigit);
  }
  return false;
}

void RequireNoLiveWriter(const Timeline& timeline, int64_t now_ms) {
  std::vector<Instant> instants = timeline.services();
  instants.append_range(timeline.writes() | std::views::values);
  // What is only requested may be a plan for later.
  std::erase_if(instants, [](const Instant& instant) { return instant.inflight_key.empty(); });
  const auto time = FindLiveInstant(timeline, instants, now_ms);
  if (!time) return;
  throw Error(ErrorKind::kUnavailable,
              "cannot remove the metadata table of {} while another engine is at work on the instant {}; let it finish "
              "or roll that back, give it hoodie.metadata.enable=false, and run again",
              timeline.store().root().ToString(), *time);
}

}  // namespace

// By default Hudi keeps no heartbeat, and then only the age of an instant tells.
std::optional<std::string> FindLiveInstant(const Timeline& timeline, const std::vector<Instant>& among,
                                           int64_t now_ms) {
  for (const Instant& instant : among) {
    if (instant.is_completed()) continue;
    const std::string& key = instant.inflight_key.empty() ? instant.requested_key : instant.inflight_key;
    const auto heartbeat = timeline.store().Stat(HeartbeatKey(instant.time));
    const auto sign = heartbeat ? heartbeat : timeline.store().Stat(key);
    if (!sign || now_ms - sign->modified_ms > (heartbeat ? kHeartbeatLifeMs : kUnwatchedLifeMs)) continue;
    // One that has gone since was rolled back.
    if (const auto details = timeline.ReadDetails(key); details && !Authorship::Of(*details)) return instant.time;
  }
  return std::nullopt;
}

void RequireWritable(const TableConfig& config, Timeline& timeline) {
  const auto refuse = [&](const std::string& what) {
    throw Error(ErrorKind::kConfig, "cannot write to {}: it {}, which lakefeed cannot honour; write to another table",
                timeline.store().root().ToString(), what);
  };
  for (const auto& [key, usual] :
       {std::pair{"hoodie.table.format", "native"}, {"hoodie.table.base.file.format", "PARQUET"}}) {
    if (config.Text(key, usual) != usual) refuse(fmt::format("sets {}={}", key, config.Text(key)));
  }
  if (config.drops_partition_columns() && !config.partition_fields().empty())
    refuse("sets hoodie.datasource.write.drop.partition.columns=true");
  if (!std::ranges::contains(std::array{"SIMPLE", "COMPLEX", "NON_PARTITION", "TIMESTAMP", "CUSTOM"},
                             config.key_generator()))
    refuse("has the key generator " + config.key_generator());
  if (config.IsTrue("changelog.enabled") || config.IsTrue("hoodie.allow.operation.metadata.field"))
    refuse("is a changelog, whose files need the column _hoodie_operation");
  if (timeline.HasBucketFolder())
    refuse(
        "places rows by a bucket index with consistent hashing, or with rules for each partition "
        "(.hoodie/.bucket_index)");
  if (HasBuckets(config, timeline)) refuse("places rows by a bucket index (hoodie.index.type=BUCKET)");
}

void RequireNoRemains(Timeline& timeline) {
  ObjectStore& store = timeline.store();
  std::string found;
  ListDataFolders(store, true, [&](const ObjectInfo& object) {
    if (FileName::Parse(BaseName(object.key)) || BaseName(object.key).starts_with(kPartitionMarkName))
      found = object.key;
  });
  for (const char* folder : {".hoodie/", ".hoodie/timeline/"}) {
    store.List({.folder = folder, .on_folder = [](const std::string&) {}, .keys_only = true},
               [&](const ObjectInfo& object) {
                 if (IsDigit(BaseName(object.key).front())) found = object.key;
               });
  }
  if (found.empty()) return;
  timeline.Refresh();
  if (timeline.has_table()) return;
  throw Error(ErrorKind::kData,
              "{} has no {}, but holds files of a Hudi table, such as {}, which would become rows of a new one. "
              "Restore that table's .hoodie, or empty the folder",
              store.root().ToString(), kConfigKey, found);
}

bool HasMetadataTable(const Timeline& timeline) {
  const TableConfig& config = timeline.config();
  return timeline.has_table() && (!config.List(kReadyKey).empty() || !config.List(kBuildingKey).empty() ||
                                  timeline.store().Stat(kItsConfigKey));
}

void RequireNoLastingMetadataTable(const Timeline& timeline, const TableConfig& options) {
  // The table's own property does not allow the removal of an unusual index, which someone must have asked for.
  const auto is_usual = [](const std::string& index) {
    return index == "files" || index == "column_stats" || index == "partition_stats";
  };
  const TableConfig& config = timeline.config();
  const bool has_leave =
      !options.IsTrue(kEnableKey, true) &&
      (options.IsOverridden(kEnableKey) || (std::ranges::all_of(config.List(kReadyKey), is_usual) &&
                                            std::ranges::all_of(config.List(kBuildingKey), is_usual)));
  if (has_leave || !HasMetadataTable(timeline)) return;
  throw Error(ErrorKind::kConfig,
              "cannot write to {}: it has a metadata table, which lakefeed does not update, so Hudi would not see the "
              "change. Set "
              "hoodie.metadata.enable: \"false\" in the target's `properties`, or for `maintain` with --property, to "
              "remove that index; Hudi builds it "
              "again when a writer has it on",
              timeline.store().root().ToString());
}

void RemoveMetadataTable(const Timeline& timeline, const TableConfig& options, int64_t now_ms) {
  if (!HasMetadataTable(timeline)) return;
  RequireNoLastingMetadataTable(timeline, options);
  RequireNoLiveWriter(timeline, now_ms);
  ObjectStore& store = timeline.store();
  Warn("removing the metadata table of {}, since hoodie.metadata.enable is false", store.root().ToString());
  // Readers go by the table's properties, so those change first. The metadata table's own properties go last, so that a
  // crash leaves a sign of the remaining files.
  TableConfig::Update(store, {{kReadyKey, ""}, {kBuildingKey, ""}});
  const std::vector<ObjectInfo> files = ListSorted(store, {.folder = kFolder, .keys_only = true});
  ParallelFor(files.size(), kRequestConcurrency, [&](size_t i) {
    if (files[i].key != kItsConfigKey) store.Delete(files[i].key);
  });
  store.Delete(kItsConfigKey);
  std::vector<std::string> folders = {kFolder};
  for (size_t i = 0; i < folders.size(); ++i)
    store.List({.folder = folders[i], .on_folder = [&](std::string folder) { folders.push_back(std::move(folder)); }},
               [](const ObjectInfo&) {});
  for (const std::string& folder : folders | std::views::reverse) store.DeleteFolder(folder);
}

}  // namespace lakefeed::hudi
