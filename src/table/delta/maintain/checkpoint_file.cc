#include "table/delta/maintain/checkpoint_file.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "table/delta/read/delta_reader.h"
#include "table/file_access.h"
#include "table/partition.h"

namespace lakefeed::delta {
namespace {

constexpr std::string_view kJsonStatsProperty = "delta.checkpoint.writeStatsAsJson";
constexpr std::string_view kStructStatsProperty = "delta.checkpoint.writeStatsAsStruct";
constexpr int kCheckpointDepthMax = 1024;

bool WantsJsonStats(const Snapshot& table) {
  return !EqualsIgnoringCase(table.Property(kJsonStatsProperty).value_or(""), "false");
}

// Without the property, Spark writes structs and the protocol says not to. They are needed where there is no text.
bool WantsStructStats(const Snapshot& table) {
  return table.Property(kStructStatsProperty) ? table.IsTrue(kStructStatsProperty) : !WantsJsonStats(table);
}

// The type of `minValues` and `maxValues`, or with `of_counts`, the type of `nullCount`.
Type StatsTypeOf(const Type& columns, bool of_counts) {
  Type stats;
  for (const Field& column : columns.fields) {
    const Type& type = column.type;
    if (type.kind == TypeKind::kStruct) {
      if (Type members = StatsTypeOf(type, of_counts); !members.fields.empty())
        stats.fields.push_back({column.name, std::move(members)});
    } else if (of_counts || type.is_number() || type.is_text() || type.is_temporal()) {
      stats.fields.push_back({column.name, of_counts ? Type{TypeKind::kInt64} : type});
    }
  }
  return stats;
}

// Renames a table's columns, and the members of its structs, to the names that its files use.
void TakeStoredNames(Type& type, const NameMapping& mapping) {
  for (size_t i = 0; i < type.fields.size() && type.kind == TypeKind::kStruct; ++i) {
    type.fields[i].name = mapping.fields[i].names.front();
    TakeStoredNames(type.fields[i].type, mapping.fields[i]);
  }
}

Schema WithStructStats(const DeltaLog& log) {
  const Runtime unused;
  const TableSnapshot table = FileMaker(log, std::make_shared<FileAccess>(TableAddress(), unused)).shape();
  Schema stored = table.schema;
  TakeStoredNames(stored, table.naming.root);
  Schema data;
  Schema partitions;
  for (size_t i = 0; i < stored.fields.size(); ++i) {
    const auto is_it = [&](const Json& name) {
      return EqualsIgnoringCase(name.get<std::string>(), table.schema.fields[i].name);
    };
    (std::ranges::any_of(Member(log.snapshot().metadata, "partitionColumns"), is_it) ? partitions : data)
        .fields.push_back({stored.fields[i].name, stored.fields[i].type});
  }
  Type stats{.fields = {{"numRecords", {TypeKind::kInt64}}}};
  for (const char* part : {"minValues", "maxValues", "nullCount"}) {
    if (Type members = StatsTypeOf(data, part == std::string_view("nullCount")); !members.fields.empty())
      stats.fields.push_back({part, std::move(members)});
  }
  stats.fields.push_back({"tightBounds", {TypeKind::kBool}});

  Schema schema = CheckpointSchema();
  Type& add = schema.fields[schema.Match("add").value_or(0)].type;
  add.fields.push_back({"stats_parsed", std::move(stats)});
  // Spark reads the structs only where the column for the text is absent.
  if (!WantsJsonStats(log.snapshot()))
    std::erase_if(add.fields, [](const Field& field) { return field.name == "stats"; });
  // A time without an offset means what its reader's zone makes of it, so only its text may stand for it.
  const auto is_zoned = [](const Field& field) { return field.type.is_zoned(); };
  if (!partitions.fields.empty() && std::ranges::none_of(partitions.fields, is_zoned))
    add.fields.push_back({"partitionValues_parsed", std::move(partitions)});
  SetFixity(schema, Fixity::kDeclared);
  return schema;
}

// A JSON object's text without its braces.
std::string MembersOf(const Json& object) {
  const std::string text = DumpJson(object);
  return text.substr(1, text.size() - 2);
}

}  // namespace

CheckpointFile::CheckpointFile(const DeltaLog& log, std::unique_ptr<Upload> upload)
    : has_json_stats_(WantsJsonStats(log.snapshot())),
      has_struct_stats_(WantsStructStats(log.snapshot())),
      schema_(has_struct_stats_ ? WithStructStats(log) : CheckpointSchema()),
      has_struct_partitions_(!FindPath(schema_, "add.partitionValues_parsed").empty()),
      upload_(std::move(upload)),
      writer_(schema_, {PageCodec::Kind::kSnappy}, [this](std::string_view bytes) { upload_->Append(bytes); }),
      rows_(schema_, {.new_columns = NewColumns::kIgnore},
            [this](const RowBatch& rows) { writer_.Append(rows, 0, LengthOf(rows)); }),
      tree_(kCheckpointDepthMax) {}

void CheckpointFile::Add(std::string_view name, const Json& body) {
  std::vector<std::string> forms;  // the ways to spell the row, from the fullest to the least that will do
  if (name != "add" || (has_json_stats_ && !has_struct_stats_)) {
    forms.push_back(MembersOf(body));
  } else {
    Json add = body;
    const auto stats = MemberOr<std::string>(body, "stats", "");
    if (!has_json_stats_) add.erase("stats");
    if (has_struct_partitions_) {
      for (const auto& [column, value] : Member(body, "partitionValues").items())
        add["partitionValues_parsed"][column] = value == "" ? Json() : value;
    }
    const Json parsed = has_struct_stats_ ? TryParseJson(stats) : Json();
    if (parsed.is_object()) {
      // The statistics are inserted as text, since parsing would round long decimals. If a bound does not fit its
      // column, the next form leaves out the bounds and keeps the row count.
      forms.push_back(fmt::format(R"({},"stats_parsed":{})", MembersOf(add), stats));
      add["stats_parsed"] = {{"numRecords", Member(parsed, "numRecords")},
                             {"tightBounds", Member(parsed, "tightBounds")}};
    }
    forms.push_back(MembersOf(add));
  }
  if (std::ranges::none_of(forms, [&](const std::string& members) { return TryAdd(name, members); }))
    throw Error(ErrorKind::kData, "an action '{}' in the log has a field of the wrong type: {}", name,
                Excerpt(forms.back()));
  if (pending_bytes_ >= 4 * kMiB) {
    rows_.Flush();
    pending_bytes_ = 0;
  }
}

bool CheckpointFile::TryAdd(std::string_view name, std::string_view members) {
  std::string text = fmt::format(R"({{"{}":{{{}}}}})", name, members);
  const size_t size = text.size();
  pending_bytes_ += size;
  text.append(Buffer::kSlack, '\n');
  return rows_.TryAddJson(text.data(), text.data() + size + 1, true) != nullptr ||
         (!tree_.Parse({text.data(), size}) && !rows_.AddJson(tree_.root()));
}

Json CheckpointFile::Finish(int64_t version) {
  rows_.Flush();
  writer_.Finish();
  upload_->Finish();
  return {{"version", version}, {"size", writer_.rows()}, {"sizeInBytes", writer_.written_bytes()}};
}

}  // namespace lakefeed::delta
