#include "compat/streamer/streamer.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "compat/streamer/spark_sql.h"
#include "compat/streamer/streamer_parts.h"
#include "format/avro/avro_rows.h"
#include "format/convert.h"
#include "table/file_access.h"

namespace lakefeed::compat {
namespace {

using enum StreamerFlag::Fate;

constexpr StreamerFlag kFlags[] = {
    {"--target-base-path", true, kHonoured, "The Hudi table to write"},
    {"--target-table", true, kHonoured, "Its name"},
    {"--table-type", true, kHonoured, "COPY_ON_WRITE or MERGE_ON_READ"},
    {"--op", true, kHonoured, "UPSERT, INSERT or BULK_INSERT"},
    {"--props", true, kHonoured, "A properties file"},
    {"--source-class", true, kHonoured, "JsonDFSSource, CsvDFSSource, ParquetDFSSource or HoodieIncrSource"},
    {"--source-limit", true, kHonoured, "The bytes of files in one commit"},
    {"--source-ordering-field", true, kHonoured, "The table's ordering column"},
    {"--source-ordering-fields", true, kHonoured, "The same, as a list"},
    {"--transformer-class", true, kHonoured, "SqlQueryBasedTransformer or SqlFileBasedTransformer; a list chains them"},
    {"--schemaprovider-class", true, kHonoured, "FilebasedSchemaProvider"},
    {"--payload-class", true, kHonoured, "One of Hudi's two plain payloads"},
    {"--base-file-format", true, kHonoured, "PARQUET"},
    {"--continuous", false, kHonoured, "Run until stopped; without it, make at most one commit"},
    {"--min-sync-interval-seconds", true, kHonoured, "Between looks for new input"},
    {"--checkpoint", true, kHonoured, "Go on from here, once"},
    {"--ignore-checkpoint", true, kHonoured, "Begin anew, once for each value"},
    {"--allow-commit-on-no-checkpoint-change", false, kHonoured, "Commit even when there is nothing new"},
    {"--commit-on-errors", false, kHonoured, "Drop bad records"},
    {"--spark-master", true, kIgnored},
    {"--disable-compaction", false, kIgnored},
    {"--max-pending-compactions", true, kIgnored},
    {"--max-pending-clustering", true, kIgnored},
    {"--retry-on-source-failures", false, kIgnored},
    {"--retry-interval-seconds", true, kIgnored},
    {"--max-retry-count", true, kIgnored},
    {"--retry-last-pending-inline-clustering", false, kIgnored},
    {"--retry-last-pending-inline-compaction", false, kIgnored},
    {"--delta-sync-scheduling-weight", true, kIgnored},
    {"--delta-sync-scheduling-minshare", true, kIgnored},
    {"--compact-scheduling-weight", true, kIgnored},
    {"--compact-scheduling-minshare", true, kIgnored},
    {"--cluster-scheduling-weight", true, kIgnored},
    {"--cluster-scheduling-minshare", true, kIgnored},
    {"--ingestion-metrics-class", true, kIgnored},
    {"--sync-tool-classes", true, kIgnored},
    {"--filter-dupes", false, kRefused},
    {"--enable-sync", false, kRefused},
    {"--enable-hive-sync", false, kRefused},
    {"--force-empty-sync", false, kRefused},
    {"--run-bootstrap", false, kRefused},
    {"--bootstrap-overwrite", false, kRefused},
    {"--bootstrap-index-class", true, kRefused},
    {"--initial-checkpoint-provider", true, kRefused},
    {"--post-write-termination-strategy-class", true, kRefused},
    {"--config-hot-update-strategy-class", true, kRefused},
    {"--merge-mode", true, kRefused},
    {"--record-merge-mode", true, kRefused},
    {"--merge-strategy-id", true, kRefused},
    {"--merge-impl-classes", true, kRefused},
};

void CheckFlags(const StreamerArguments& arguments) {
  std::vector<std::string> ignored;
  for (const StreamerFlag& flag : kFlags) {
    if (!arguments.Has(flag.name) || flag.fate == kHonoured) continue;
    if (flag.fate == kRefused)
      throw Error(ErrorKind::kConfig, "lakefeed does not implement {}; leave it out, or keep this job on Spark",
                  flag.name);
    ignored.emplace_back(flag.name);
  }
  if (!ignored.empty())
    Info("ignored, as they tune Spark or concern services that lakefeed does not run: {}", Join(ignored, ", "));
}

// Hudi's JSON has times as Avro's numbers, and an absent field takes its default.
void ReadAsAvroJson(const Json& avro, Field& field) {
  field.takes_epoch = field.type.kind == TypeKind::kDate || field.type.is_timestamp();
  const Json& type = avro.is_array() ? avro.at(avro.front() == "null" ? avro.size() - 1 : 0) : avro;
  for (Field& part : field.type.fields) {
    const Json& members = Member(type, "fields");
    const auto member = std::ranges::find_if(members, [&](const Json& each) { return each["name"] == part.name; });
    if (member == members.end()) {
      ReadAsAvroJson(Member(type, field.type.kind == TypeKind::kList ? "items" : "values"), part);
      continue;
    }
    ReadAsAvroJson(member->at("type"), part);
    const Json& given = Member(*member, "default");
    if (given.is_null()) continue;
    const bool is_plain = part.type.kind == TypeKind::kBool || part.type.is_integer() || part.type.is_real();
    if (part.type.is_text() && given.is_string()) part.fallback = given.get<std::string>();
    if (is_plain) part.fallback = ParseScalar(DumpJson(given), part.type).value_or(Scalar());
    if (IsNull(part.fallback))
      WarnOnce(fmt::format("the default of the field '{}' is not applied; only those of text, numbers and booleans are",
                           part.name));
  }
}

std::optional<Schema> TakeSchema(const std::string& key, StreamerProperties& properties,
                                 const StorageOptions& storage) {
  const auto path = properties.Take(key);
  if (!path) return std::nullopt;
  const std::string text = ReadTextFile(Location::Parse(*path), storage);
  std::optional<Field> record;
  const auto damage = DamageIn([&] {
    const Json avro = Json::parse(text, nullptr, true, true);
    record = FieldOfAvro(AvroType::Parse(avro));
    if (record) ReadAsAvroJson(avro, *record);
  });
  if (record && record->type.kind == TypeKind::kStruct) return record->type;
  throw Error(ErrorKind::kConfig, "{} is no Avro record that lakefeed can use: {}", *path,
              damage.value_or("it is not a record, or has a union of several types"));
}

// Sets the target's columns, and gives those of the source.
std::optional<Schema> TakeSchemas(const StreamerArguments& arguments, StreamerProperties& properties,
                                  PipelineConfig& config) {
  const std::string provider = SimpleName(
      arguments.Value("--schemaprovider-class", properties.Take("hoodie.streamer.schemaprovider.class").value_or("")));
  if (provider.empty()) return std::nullopt;
  if (provider != "FilebasedSchemaProvider")
    throw Error(ErrorKind::kConfig,
                "lakefeed does not implement --schemaprovider-class {}; it has FilebasedSchemaProvider", provider);
  for (const std::string& key : properties.KeysBelow("hoodie.streamer.schemaprovider.schema_post_processor"))
    properties.Refuse(key);
  const std::string source_key = "hoodie.streamer.schemaprovider.source.schema.file";
  auto source = TakeSchema(source_key, properties, arguments.storage);
  const auto target = TakeSchema("hoodie.streamer.schemaprovider.target.schema.file", properties, arguments.storage);
  if (!target) properties.Require(source_key);
  config.target.columns = target ? target : source;
  return source;
}

std::vector<std::string> TakeScripts(const StreamerArguments& arguments, StreamerProperties& properties) {
  std::vector<std::string> scripts;
  const std::string classes = arguments.Value("--transformer-class");
  for (const std::string_view item : SplitText(classes, ',')) {
    if (Trim(item).empty()) continue;
    const size_t colon = item.find(':');
    const std::string name = SimpleName(Trim(item.substr(colon + 1)));
    if (name != "SqlQueryBasedTransformer" && name != "SqlFileBasedTransformer") {
      throw Error(ErrorKind::kConfig,
                  "lakefeed does not implement --transformer-class {}; it has SqlQueryBasedTransformer and "
                  "SqlFileBasedTransformer",
                  name);
    }
    const bool is_file = name == "SqlFileBasedTransformer";
    const std::string key = is_file ? "hoodie.streamer.transformer.sql.file" : "hoodie.streamer.transformer.sql";
    const auto own = colon == std::string_view::npos
                         ? std::nullopt
                         : properties.Take(fmt::format("{}.{}", key, Trim(item.substr(0, colon))));
    const std::string value = own ? *own : properties.Require(key);
    scripts.push_back(is_file ? ReadTextFile(Location::Parse(value), arguments.storage) : value);
  }
  for (const std::string& key : properties.KeysBelow("hoodie.streamer.transformer.sql")) {
    // Spark would ignore this SQL, which cannot be what was meant.
    if (scripts.empty())
      throw Error(ErrorKind::kConfig, "{} is set, and there is no --transformer-class to run it",
                  properties.Spelling(key));
    properties.Take(key);
  }
  return scripts;
}

}  // namespace

std::span<const StreamerFlag> StreamerFlags() { return kFlags; }

std::string StreamerArguments::Value(const std::string& flag, std::string_view fallback) const {
  return Has(flag) ? flags.at(flag) : std::string(fallback);
}

std::string StreamerArguments::Required(const std::string& flag) const {
  if (Value(flag).empty()) throw Error(ErrorKind::kConfig, "{} is required", flag);
  return Value(flag);
}

int64_t StreamerArguments::Number(const std::string& flag, int64_t fallback) const {
  const int64_t number = Has(flag) ? ParseInteger(Value(flag)).value_or(-1) : fallback;
  if (number < 0) throw Error(ErrorKind::kConfig, "{} takes a whole number, from 0", flag);
  return number;
}

std::string SimpleName(std::string_view class_name) {
  return std::string(class_name.substr(class_name.rfind('.') + 1));
}

PipelineConfig TranslateStreamer(const StreamerArguments& arguments) {
  CheckFlags(arguments);
  StreamerProperties properties;
  if (!arguments.Value("--props").empty())
    properties.ReadFile(Location::Parse(arguments.Value("--props")), arguments.storage);
  for (const std::string& setting : arguments.settings) properties.Set(setting);

  PipelineConfig config{.name = "streamer", .sources = {}, .hugeint_type = TypeKind::kInt64};
  config.interval_ms =
      std::clamp<int64_t>(arguments.Number("--min-sync-interval-seconds", 0), 1, INT32_MAX) * kSecondMs;
  config.commits_when_idle = arguments.Has("--allow-commit-on-no-checkpoint-change");
  TranslateTarget(arguments, properties, config);
  StreamerCheckpoints checkpoints{.forced = properties.Take("hoodie.streamer.checkpoint.reset_key")};
  TranslateSources(arguments, properties, TakeSchemas(arguments, properties, config), config, checkpoints);
  const std::vector<std::string> scripts = TakeScripts(arguments, properties);
  properties.CheckUnread();

  if (scripts.empty() && config.sources.size() > 1)
    throw Error(ErrorKind::kConfig, "several sources need a --transformer-class, with SQL that joins or unites them");
  std::vector<std::string> names;
  names.reserve(config.sources.size());
  for (const SourceConfig& source : config.sources) names.push_back(source.name);
  if (!scripts.empty()) config.sql = TranslateSparkSql(scripts, names);

  if (arguments.Has("--checkpoint")) checkpoints.forced = arguments.Value("--checkpoint");
  if (arguments.Has("--ignore-checkpoint")) checkpoints.ignored = arguments.Value("--ignore-checkpoint");
  for (const auto& [key, value] : config.target.settings.properties) {
    if (key.ends_with("table.version")) checkpoints.new_table_version = ParseInteger(value).value_or(0);
  }
  config.sql_over = SqlOver::kBatch;
  config.shared_progress = ShareWithStreamer(std::move(checkpoints));
  Complete(config);
  return config;
}

}  // namespace lakefeed::compat
