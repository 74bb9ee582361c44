#include "pipeline/config/config.h"

#include <algorithm>

#include "base/calendar.h"
#include "format/encoding.h"
#include "pipeline/config/yaml_value.h"
#include "source/files/file_finder.h"

namespace lakefeed {
namespace {

using Value = const YamlValue&;
using Keys = std::vector<YamlValue::Key>;

void ReadCatalog(Value value, const std::string& folder, CatalogConfig& catalog) {
  catalog.base_folder = folder;
  value.ForEachEntry([&](const std::string& key, Value setting) {
    if (!setting.is_map()) return catalog.Set(key, setting.Text());
    setting.ForEachEntry([&](const std::string& inner, Value v) { catalog.Set(key + "." + inner, v.Text()); });
  });
  if (catalog.uri.empty()) throw Error(ErrorKind::kConfig, "the key 'uri' is missing");
}

// A list of OLD=NEW, or a mapping.
void ReadMapPaths(Value value, const std::string& folder, std::vector<PathMapping>& mappings) {
  value.ForEachItem([&](Value item) {
    if (!item.is_map()) return mappings.push_back(PathMapping::Parse(item.Text(), folder));
    item.ForEachEntry(
        [&](const std::string& from, Value to) { mappings.push_back({from, Location::Parse(to.Text(), folder)}); });
  });
}

void ReadStorage(Value value, StorageOptions& options) {
  value.ForEachEntry([&](const std::string& key, Value setting) { options.Set(key, setting.Text()); });
}

char ReadCharacter(Value value, bool may_be_none) {
  const std::string text = value.Text();
  if (text == "tab" || text == "\\t") return '\t';
  if (may_be_none && (text.empty() || text == "none")) return 0;
  if (text.size() != 1 || text == "\n" || text == "\r") throw Error(ErrorKind::kConfig, "expected one ASCII character");
  return text.front();
}

Schema ReadColumns(Value value) {
  Schema columns;
  bool any = false;
  value.ForEachEntry([&](const std::string& name, Value type) {
    any = true;
    columns.Add({.name = name, .type = ParseType(type.Text())});
  });
  if (!any) throw Error(ErrorKind::kConfig, "no column is declared; leave the key out to infer them");
  return columns;
}

void ReadStart(Value value, SourceConfig& source) {
  StartAt& start = source.start;
  start.is_given = true;
  if (!value.is_map()) {
    const std::string word = value.Text();
    if (!word.empty() && IsDigit(word.front())) {
      source.table_key = "start: " + word;
      source.table.start = TableStart::kAtVersion;
      source.table.start_version = word;
      return;
    }
    start.latest = Choose<bool>(word, {{"all", false}, {"latest", true}, {"snapshot", false}});
    source.table.start = start.latest ? TableStart::kLatest : TableStart::kSnapshot;
    return;
  }
  source.file_key = "start";
  const auto read_time = [&](Value time) {
    const auto parsed = ParseIsoTime(time.Text());
    if (!parsed) throw Error(ErrorKind::kConfig, "expected a time like 2026-01-31T12:00:00Z");
    start.modified_after_ms = FloorDiv(parsed->micros, 1000);
  };
  value.ReadKeys({{"modified_after", read_time}, {"after_name", [&](Value name) { start.after_name = name.Text(); }}});
}

void ReadFormat(Value value, SourceConfig& source) {
  using enum FileFormat;
  source.format = Choose<FileFormat>(value.Text(), {{"json", kJson},
                                                    {"csv", kCsv},
                                                    {"tsv", kTsv},
                                                    {"parquet", kParquet},
                                                    {"text", kText},
                                                    {"delta", kAuto},
                                                    {"iceberg", kAuto},
                                                    {"hudi", kAuto}});
  if (source.format == kAuto) source.table.format = FoldCase(value.Text());
  (source.format == kAuto ? source.table_key : source.file_key) = "format: " + value.Text();
}

Keys CsvKeys(CsvOptions& csv) {
  const auto read_nulls = [&](Value value) {
    csv.null_values.clear();
    value.ForEachItem([&](Value item) { csv.null_values.push_back(item.Text()); });
  };
  return {
      {"delimiter", [&](Value v) { csv.delimiter = ReadCharacter(v, false); }},
      {"quote", [&](Value v) { csv.quote = ReadCharacter(v, true); }},
      {"escape", [&](Value v) { csv.escape = ReadCharacter(v, false); }},
      {"header", [&](Value v) { csv.header = v.Flag(); }},
      {"skip_rows", [&](Value v) { csv.skip_rows = v.Integer(0, 10'000); }},
      {"decimal", [&](Value v) { csv.decimal = Choose<char>(v.Text(), {{".", '.'}, {",", ','}}); }},
      {"date_order",
       [&](Value v) {
         csv.date_order = Choose<DateOrder>(v.Text(), {{"dmy", DateOrder::kDayFirst}, {"mdy", DateOrder::kMonthFirst}});
       }},
      {"null_values", read_nulls},
  };
}

Keys TextKeys(TextOptions& text) {
  const auto read_encoding = [&](Value value) {
    text.encoding = value.Text();
    if (EqualsIgnoringCase(text.encoding, "latin-1")) text.encoding = "latin1";
    if (!IsKnownEncoding(text.encoding))
      throw Error(ErrorKind::kConfig, "'{}' is not a known encoding, as utf-8, utf-16 and windows-1252 are",
                  text.encoding);
  };
  const auto read_records = [&](Value value) {
    const std::string path = value.Text();
    for (const std::string_view key : SplitText(path, '.')) text.records.emplace_back(key);
  };
  const auto read_record_bytes = [&](Value value) {
    text.record_bytes_max = value.Bytes();
    if (text.record_bytes_max > kGiB) throw Error(ErrorKind::kConfig, "the most is 1GiB");
  };
  Keys keys = {
      {"encoding", read_encoding},
      {"framing",
       [&](Value v) {
         text.framing = Choose<Framing>(v.Text(), {{"newline", Framing::kNewline}, {"document", Framing::kDocument}});
       }},
      {"records", read_records},
      {"max_record_bytes", read_record_bytes},
      {"max_depth", [&](Value v) { text.depth_max = static_cast<int>(v.Integer(1, 4096)); }},
      {"max_columns", [&](Value v) { text.columns_max = v.Integer(1, 1'000'000); }},
  };
  keys.append_range(CsvKeys(text.csv));
  return keys;
}

Keys SchemaKeys(FileSourceConfig& source) {
  const auto read_hints = [&](Value value) {
    value.ForEachEntry(
        [&](const std::string& path, Value type) { source.column_hints.emplace_back(path, ParseType(type.Text())); });
  };
  const auto read_columns = [&](Value value) {
    source.columns = ReadColumns(value);
    value.ForEachEntry([&](const std::string& name, Value) { source.text.csv.column_names.push_back(name); });
  };
  using enum NewColumns;
  return {
      {"columns", read_columns},
      {"column_hints", read_hints},
      {"new_columns",
       [&](Value v) {
         source.new_columns = Choose<NewColumns>(v.Text(), {{"add", kAdd}, {"ignore", kIgnore}, {"fail", kFail}});
       }},
      {"timestamp_column", [&](Value v) { source.timestamp_column = v.Text(); }},
  };
}

Keys FolderKeys(FileSourceConfig& source, const std::string& folder) {
  const auto read_after_load = [&](Value value) {
    source.after_load =
        value.is_map() ? AfterLoad::kMove
                       : Choose<AfterLoad>(value.Text(), {{"keep", AfterLoad::kKeep}, {"delete", AfterLoad::kDelete}});
    if (value.is_map())
      value.ReadKeys({{"move_to", [&](Value v) { source.move_to = Location::Parse(v.Text(), folder); }}}, {"move_to"});
  };
  using enum ChangedFiles;
  return {
      {"pattern", [&](Value v) { FileFinder::CheckPattern(source.pattern = v.Text()); }},
      {"compression",
       [&](Value v) {
         source.compression = Choose<Compression>(v.Text(), {{"auto", Compression::kAuto},
                                                             {"none", Compression::kNone},
                                                             {"gzip", Compression::kGzip},
                                                             {"zstd", Compression::kZstd}});
       }},
      {"settle", [&](Value v) { source.settle_ms = v.DurationMs(); }},
      {"changed_files",
       [&](Value v) {
         source.changed_files = Choose<ChangedFiles>(v.Text(), {{"fail", kFail}, {"warn", kWarn}, {"reload", kReload}});
       }},
      {"after_load", read_after_load},
      {"ordered_names", [&](Value v) { source.ordered_names = v.Flag(); }},
      {"full_listing", [&](Value v) { source.full_listing_ms = v.DurationMs(); }},
  };
}

Keys TableKeys(TableSourceConfig& table, const std::string& folder) {
  using enum Changes;
  return {
      {"max_commits", [&](Value v) { table.commits_max = v.Integer(1, INT32_MAX); }},
      {"changes",
       [&](Value v) {
         table.changes = Choose<Changes>(v.Text(), {{"fail", kFail}, {"skip", kSkip}, {"emit", kEmit}});
       }},
      {"key", [&](Value list) { list.ForEachItem([&](Value v) { table.key.push_back(v.Text()); }); }},
      {"table", [&](Value v) { table.table = v.Text(); }},
      {"catalog", [&](Value v) { ReadCatalog(v, folder, table.catalog); }},
      {"map_paths", [&](Value v) { ReadMapPaths(v, folder, table.map_paths); }},
  };
}

// Keys that suit only one kind of source leave their name in `given`.
void AddKeysOfKind(Keys& keys, const Keys& added, std::string& given) {
  for (const YamlValue::Key& key : added) {
    keys.push_back({key.name, [key, &given](Value value) {
                      given = key.name;
                      key.read(value);
                    }});
  }
}

void ReadSource(Value value, const std::string& folder, PipelineConfig& config) {
  SourceConfig& source = config.sources.emplace_back(FileSourceConfig{.name = std::to_string(config.sources.size())});
  const auto read_quarantine = [&](Value path) {
    const Location place = Location::Parse(path.Text(), folder);
    if (std::exchange(config.quarantine_path, place).value_or(place) != place)
      throw Error(ErrorKind::kConfig, "all sources share one quarantine, and an earlier one gives another path");
  };
  Keys keys = {
      {"name", [&](Value v) { source.name = v.Text(); }},
      {"path", [&](Value v) { source.path = Location::Parse(v.Text(), folder); }},
      {"storage", [&](Value v) { ReadStorage(v, source.storage); }},
      {"format", [&](Value v) { ReadFormat(v, source); }},
      {"start", [&](Value v) { ReadStart(v, source); }},
      {"bad_data", [&](Value v) { source.bad_data = ParseBadData(v.Text()); }},
      {"quarantine_path", read_quarantine},
      {"skip_on_schema_failure", [&](Value v) { source.skips_schema_failure = v.Flag(); }},
  };
  for (const Keys& of_files : {SchemaKeys(source), TextKeys(source.text), FolderKeys(source, folder)})
    AddKeysOfKind(keys, of_files, source.file_key);
  AddKeysOfKind(keys, TableKeys(source.table, folder), source.table_key);
  value.ReadKeys(keys, {value.Has("table") || value.Has("catalog") ? "table" : "path"});
}

void ReadMaintenance(Value value, MaintenanceConfig& maintenance) {
  if (!value.is_map()) {
    const bool is_on = value.Flag();
    maintenance = {is_on, is_on ? MaintenanceConfig::kUsualExpiryMs : MaintenanceConfig::kNever};
    return;
  }
  const auto read_expire = [&](Value age) {
    const bool is_off = std::ranges::contains(std::array{"never", "false", "off"}, FoldCase(age.Text()));
    maintenance.expire_ms = is_off ? MaintenanceConfig::kNever : age.DurationMs();
  };
  value.ReadKeys({{"compact", [&](Value v) { maintenance.compacts = v.Flag(); }},
                  {"expire", read_expire},
                  {"force", [&](Value v) { maintenance.is_forced = v.Flag(); }}});
}

void ReadTarget(Value value, const std::string& folder, TargetConfig& target) {
  const auto read_codec = [&](Value codec) {
    const auto parsed = PageCodec::Parse(codec.Text());
    if (!parsed)
      throw Error(ErrorKind::kConfig, "'{}' is not one of zstd, zstd(1) to zstd(19), snappy, gzip, lz4, none",
                  Excerpt(codec.Text()));
    target.codec = *parsed;
  };
  const auto read_rolling = [&](Value rolling) {
    rolling.ReadKeys({{"size", [&](Value v) { target.rolling_bytes = v.Bytes(); }},
                      {"interval", [&](Value v) { target.files.interval_ms = v.DurationMs(); }},
                      {"inactivity", [&](Value v) { target.files.inactivity_ms = v.DurationMs(); }}});
  };
  const auto read_names = [&](Value names) {
    const auto read_style = [&](Value style) {
      target.files.is_serial = Choose<bool>(style.Text(), {{"uuidv7", false}, {"serial", true}});
    };
    names.ReadKeys({{"prefix", [&](Value v) { target.files.prefix = v.Text(); }},
                    {"suffix", [&](Value v) { target.files.suffix = v.Text(); }},
                    {"style", read_style}});
  };
  const auto read_condition = [&](Value condition) {
    YamlValue::Variables used;
    target.upsert.delete_when = condition.SecretText(used);
  };
  const auto read_partitions = [&](Value list) {
    std::vector<std::string> items;
    list.ForEachItem([&](Value item) { items.push_back(item.Text()); });
    target.settings.partition_by = PartitionField::ParseAll(items);
  };
  const Keys keys = {
      {"path", [&](Value v) { target.path = Location::Parse(v.Text(), folder); }},
      {"storage", [&](Value v) { ReadStorage(v, target.storage); }},
      {"format", [&](Value v) { target.format = ParseTargetFormat(v.Text()); }},
      {"table", [&](Value v) { target.table = v.Text(); }},
      {"catalog", [&](Value v) { ReadCatalog(v, folder, target.catalog); }},
      {"map_paths", [&](Value v) { ReadMapPaths(v, folder, target.map_paths); }},
      {"state_path", [&](Value v) { target.state_path = Location::Parse(v.Text(), folder); }},
      {"columns", [&](Value v) { target.columns = ReadColumns(v); }},
      {"partition_by", read_partitions},
      {"key", [&](Value list) { list.ForEachItem([&](Value v) { target.settings.key.push_back(v.Text()); }); }},
      {"ordering",
       [&](Value list) { list.ForEachItem([&](Value v) { target.settings.ordering.push_back(v.Text()); }); }},
      {"properties",
       [&](Value v) {
         v.ForEachEntry(
             [&](const std::string& key, Value setting) { target.settings.properties[key] = setting.Text(); });
       }},
      {"mode", [&](Value v) { target.mode = ParseMode(v.Text()); }},
      {"delete_when", read_condition},
      {"keep_deletes", [&](Value v) { target.upsert.keep_deletes_ms = v.DurationMs(); }},
      {"exclude", [&](Value list) { list.ForEachItem([&](Value v) { target.exclude.push_back(v.Text()); }); }},
      {"maintenance", [&](Value v) { ReadMaintenance(v, target.maintenance); }},
      {"compression", read_codec},
      {"rolling", read_rolling},
      {"file_names", read_names},
  };
  value.ReadKeys(keys, {value.Has("table") || value.Has("catalog") ? "table" : "path"});
}

}  // namespace

BadData ParseBadData(std::string_view text) {
  return Choose<BadData>(text,
                         {{"fail", BadData::kFail}, {"drop", BadData::kDrop}, {"quarantine", BadData::kQuarantine}});
}

WriteMode ParseMode(std::string_view text) {
  using enum WriteMode;
  return Choose<WriteMode>(text, {{"append", kAppend}, {"upsert", kUpsert}, {"overwrite", kOverwrite}});
}

std::string ParseTargetFormat(std::string_view text) {
  Choose<bool>(text, {{"delta", true}, {"iceberg", true}, {"hudi", true}, {"parquet", true}, {"json", true}});
  return FoldCase(text);
}

std::string ReadTextFile(const Location& file, const StorageOptions& storage) {
  const Runtime runtime;
  const auto text = runtime.Open(file.Parent(), storage)->Get(file.Name());
  if (!text) throw Error(ErrorKind::kConfig, "there is no file {}", file.ToString());
  return text->substr(text->starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

PipelineConfig LoadPipelineFile(const std::string& path, bool is_on_stdin) {
  const std::string folder = Location::Parse(path).Parent().ToString();
  PipelineConfig config{.file = path, .sources = {}};
  std::vector<PathMapping> map_paths;
  const auto set_sql = [&](std::string sql) {
    if (std::exchange(config.sql, std::move(sql))) throw Error(ErrorKind::kConfig, "give either `sql` or `sql_file`");
  };
  const auto read_sql = [&](Value sql) {
    set_sql(sql.SecretText(config.sql_variables));
    config.sql_as_written = sql.TextAsWritten();
  };
  const auto read_sources = [&](Value sources) {
    sources.ForEachItem([&](Value source) { ReadSource(source, folder, config); });
    if (config.sources.empty()) throw Error(ErrorKind::kConfig, "the list is empty");
  };
  const auto read_batch = [&](Value batch) {
    batch.ReadKeys({{"interval", [&](Value v) { config.interval_ms = v.DurationMs(); }},
                    {"max_bytes", [&](Value v) { config.task_limits.bytes_max = config.limits.bytes_max = v.Bytes(); }},
                    {"max_files", [&](Value v) {
                       config.task_limits.files_max = config.limits.files_max = v.Integer(1, INT32_MAX);
                     }}});
  };
  const Keys keys = {{"name", [&](Value v) { config.name = v.Text(); }},
                     {"sources", read_sources},
                     {"target", [&](Value v) { ReadTarget(v, folder, config.target); }},
                     {"sql", read_sql},
                     {"sql_file", [&](Value v) { set_sql(ReadTextFile(Location::Parse(v.Text(), folder), {})); }},
                     {"map_paths", [&](Value v) { ReadMapPaths(v, folder, map_paths); }},
                     {"batch", read_batch}};
  YamlValue::ReadFile(path, is_on_stdin, [&](Value root) { root.ReadKeys(keys, {"sources", "target"}); });
  config.target.map_paths.append_range(map_paths);
  for (SourceConfig& source : config.sources) source.table.map_paths.append_range(map_paths);
  return config;
}

}  // namespace lakefeed
