#include "table/hudi/maintain/archive_writer.h"

#include <algorithm>
#include <atomic>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "base/work/parallel.h"
#include "format/avro/avro_file.h"
#include "format/avro/avro_json.h"
#include "format/parquet/parquet_writer.h"
#include "table/hudi/archive.h"
#include "table/hudi/commit_metadata.h"
#include "table/hudi/log_file.h"

namespace lakefeed::hudi {
namespace {

// These three have the values that Hudi uses.
constexpr size_t kFilesMerged = 10;
constexpr int kLevelMax = 9;
constexpr int64_t kManifestsKept = 3;
// Larger files stay apart, so that no commit waits long for a merge.
constexpr int64_t kMergedBytesMax = 64 * kMiB;

struct Entry {
  Instant instant;
  std::string metadata;
  Scalar plan;
};

// Reads the instants that the archive lacks. Nothing if the files of one are gone, which means that another archiver is
// at work.
std::optional<std::vector<Entry>> ReadNewEntries(const Timeline& timeline, const std::vector<Instant>& instants) {
  std::set<std::string> archived;
  VisitArchive(timeline.store(), timeline.config(), {.from = instants.front().time}, [&](const ArchivedInstant& known) {
    archived.insert(known.time);
    return known.time >= instants.front().time || !known.action.ends_with("commit");
  });
  std::vector<Entry> entries;
  for (const Instant& instant : instants) {
    if (!archived.contains(instant.time)) entries.push_back({instant});
  }
  std::atomic<bool> are_all_there = true;
  ObjectStore& store = timeline.store();
  ParallelFor(entries.size(), store.root().is_local() ? 1 : kRequestConcurrency, [&](size_t i) {
    const Instant& instant = entries[i].instant;
    const auto metadata = store.Get(instant.completed_key);
    metadata ? void(entries[i].metadata = *metadata) : void(are_all_there = false);
    const bool has_plan =
        instant.action == "clean" || instant.replaces() || instant.requested_key.contains("compaction.");
    if (const auto plan = has_plan && !instant.requested_key.empty() ? store.Get(instant.requested_key) : std::nullopt;
        plan && !plan->empty())
      entries[i].plan = *plan;
  });
  return are_all_there ? std::optional(std::move(entries)) : std::nullopt;
}

// The first layout wraps an instant's metadata in a record with a field for each kind. Each block has its own schema,
// so it needs only one of those, and Avro metadata keeps the schema that it came with.
std::pair<std::string, std::string> SchemaAndDatum(const Entry& entry) {
  const std::string& action = entry.instant.action;
  const bool is_avro = entry.metadata.starts_with("Obj\x01");
  const char* field = entry.instant.replaces() ? "hoodieReplaceCommitMetadata" : "hoodieCommitMetadata";
  if (!action.ends_with("commit")) field = action == "clean" ? "hoodieCleanMetadata" : "hoodieRollbackMetadata";
  const Json inner = is_avro ? ParseJson(AvroReader(entry.metadata).header().at("avro.schema"))
                             : CommitSchema(entry.instant.replaces());
  const auto optional = [](const char* name, const Json& type) {
    return Json{{"name", name}, {"type", Json::array({"null", type})}, {"default", nullptr}};
  };
  Json schema = {{"type", "record"},
                 {"name", "HoodieArchivedMetaEntry"},
                 {"namespace", "org.apache.hudi.avro.model"},
                 {"fields", Json::array()}};
  for (const char* name : {"commitTime", "actionType", "actionState", "stateTransitionTime"})
    schema["fields"].push_back(optional(name, {{"type", "string"}, {"avro.java.string", "String"}}));
  if (is_avro || action.ends_with("commit")) schema["fields"].push_back(optional(field, inner));
  AvroEncoder datum;
  WriteJsonAsAvro(datum, AvroType::Parse(schema),
                  {{"commitTime", entry.instant.time},
                   {"actionType", action},
                   {"actionState", "COMPLETED"},
                   {"stateTransitionTime", entry.instant.time},
                   {field, DecodeMetadata(entry.metadata)}});
  return {DumpJson(schema), std::move(datum.bytes())};
}

bool AddLog(const Timeline& timeline, const std::vector<Instant>& instants) {
  const std::string folder = timeline.config().archive_folder();
  const auto logs = ListArchiveLogs(timeline.store(), folder);
  const auto entries = ReadNewEntries(timeline, instants);
  if (!entries || entries->empty()) return entries.has_value();
  std::vector<std::pair<std::string, std::vector<std::string>>> blocks;
  for (const Entry& entry : *entries) {
    auto [schema, datum] = SchemaAndDatum(entry);
    if (blocks.empty() || blocks.back().first != schema)
      blocks.emplace_back(std::move(schema), std::vector<std::string>());
    blocks.back().second.push_back(std::move(datum));
  }
  std::string bytes;
  for (const auto& [schema, datums] : blocks) bytes += EncodeAvroBlock(schema, datums);
  return CreateObject(timeline.store(),
                      fmt::format("{}.commits_.archive.{}_1-0-1", folder, logs.empty() ? 1 : logs.rbegin()->first + 1),
                      bytes);
}

// The second layout: Parquet files in levels, a numbered manifest of them, and a file that holds its number.
class LevelWriter {
 public:
  explicit LevelWriter(const Timeline& timeline)
      : timeline_(timeline),
        store_(timeline.store()),
        folder_(timeline.config().archive_folder()),
        manifest_(ArchiveManifest::LoadNewest(store_, folder_)) {}

  bool Add(const std::vector<Instant>& instants) {
    const auto entries = ReadNewEntries(timeline_, instants);
    if (!entries || entries->empty()) return entries.has_value();
    for (int level = 0; level < kLevelMax; ++level) {
      if (!MergeLevel(level)) return false;
    }
    WriteFile(entries->front().instant.time, entries->back().instant.time, 0, [&](const BatchConsumer& write) {
      write(RowsOf(*entries));
      return true;
    });
    const int64_t version = ++manifest_.version;
    // A manifest that is there already was left by another archiver, which may have died. It is as good to go on from.
    const bool is_ours = CreateObject(store_, folder_ + ArchiveManifest::NameOf(version), manifest_.Encode());
    bool is_newest = false;
    UpdateObject(store_, folder_ + ArchiveManifest::kVersionName, [&](const std::optional<std::string>& text) {
      const int64_t stored = ParseInteger(Trim(text.value_or(""))).value_or(0);
      is_newest = stored <= version;
      return stored < version ? std::optional(std::to_string(version)) : std::nullopt;
    });
    if (is_newest) Retire(version - kManifestsKept);
    return is_ours && is_newest;
  }

 private:
  static RowBatch RowsOf(const std::vector<Entry>& entries) {
    std::vector<std::vector<Scalar>> values(ArchiveSchema().fields.size());
    for (const Entry& entry : entries) {
      const Scalar row[] = {
          entry.instant.time, entry.instant.completed, entry.instant.action, entry.metadata, entry.plan, Int128{1}};
      for (size_t i = 0; i < values.size(); ++i) values[i].push_back(row[i]);
    }
    std::vector<Array> columns;
    for (size_t i = 0; i < values.size(); ++i) columns.push_back(ArrayOf(ArchiveSchema().fields[i].type, values[i]));
    return MakeBatch(std::move(columns), std::ssize(entries));
  }

  bool WriteFile(std::string_view first, std::string_view last, int level,
                 const std::function<bool(const BatchConsumer&)>& fill) {
    const std::string name = fmt::format("{}_{}_{}.parquet", first, last, level);
    const auto upload = store_.StartUpload(folder_ + name);
    ParquetWriter writer(ArchiveSchema(), {}, [&](std::string_view bytes) { upload->Append(bytes); });
    if (!fill([&](const RowBatch& rows) { writer.Append(rows, 0, LengthOf(rows)); })) return false;
    writer.Finish();
    upload->Finish();
    manifest_.files[name] = writer.written_bytes();
    return true;
  }

  bool MergeLevel(int level) {
    std::vector<std::string> names;
    int64_t bytes = 0;
    std::string_view last;
    for (const auto& [name, size] : manifest_.files) {
      if (names.size() == kFilesMerged || !name.ends_with(fmt::format("_{}.parquet", level))) continue;
      names.push_back(name);
      bytes += size;
      last = std::max(last, SplitText(name, '_')[1]);
    }
    if (names.size() < kFilesMerged || bytes > kMergedBytesMax) return true;
    const bool is_written =
        WriteFile(SplitText(names.front(), '_')[0], last, level + 1, [&](const BatchConsumer& write) {
          return std::ranges::all_of(names, [&](const std::string& name) {
            return ReadArchiveFile(store_, folder_ + name, ArchiveSchema().fields.size(), write);
          });
        });
    for (const std::string& name : names) manifest_.files.erase(name);
    return is_written;
  }

  // Removes a manifest, and the files that the next one no longer lists. Any other file may be a rival's new one.
  void Retire(int64_t version) {
    const auto old = version < 1 ? std::nullopt : ArchiveManifest::Load(store_, folder_, version);
    const auto next = old ? ArchiveManifest::Load(store_, folder_, version + 1) : std::nullopt;
    if (!old || !next) return;
    for (const auto& [name, bytes] : old->files) {
      if (!next->files.contains(name) && !manifest_.files.contains(name)) store_.Delete(folder_ + name);
    }
    store_.Delete(folder_ + ArchiveManifest::NameOf(version));
  }

  const Timeline& timeline_;
  ObjectStore& store_;
  std::string folder_;
  ArchiveManifest manifest_;
};

}  // namespace

bool AddToArchive(const Timeline& timeline, const std::vector<Instant>& instants) {
  try {
    return timeline.config().has_first_layout() ? AddLog(timeline, instants) : LevelWriter(timeline).Add(instants);
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::kData, "an instant of {} from {} on is damaged ({}); restore it",
                timeline.store().root().ToString(), instants.front().time, Excerpt(error.what()));
  }
}

}  // namespace lakefeed::hudi
