#include "pipeline/config.h"

#include "base/calendar.h"
#include "format/encoding.h"
#include "pipeline/yaml_value.h"
#include "source/file_finder.h"

namespace lakefeed {
namespace {

using Value = const YamlValue&;
using Keys = std::vector<YamlValue::Key>;

constexpr size_t kNameBytesMax = 100;

[[noreturn]] void Unsupported(std::string_view what) {
  throw Error(ErrorKind::kConfig, "this version of lakefeed does not support {}", what);
}

void AddUnsupported(Keys& keys, std::string_view what, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) keys.push_back({name, [what](Value) { Unsupported(what); }});
}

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

void ReadColumns(Value value, FileSourceConfig& source) {
  Schema& columns = source.columns.emplace();
  bool any = false;
  value.ForEachEntry([&](const std::string& name, Value type) {
    any = true;
    columns.Add({.name = name, .type = ParseType(type.Text())});
    source.text.csv.column_names.push_back(name);
  });
  if (!any) throw Error(ErrorKind::kConfig, "no column is declared; leave the key out to infer them");
}

void ReadStart(Value value, StartAt& start) {
  if (!value.is_map()) {
    start.latest = Choose<bool>(value.Text(), {{"all", false}, {"latest", true}, {"snapshot", false}});
    return;
  }
  const auto read_time = [&](Value time) {
    const auto parsed = ParseIsoTime(time.Text());
    if (!parsed) throw Error(ErrorKind::kConfig, "expected a time like 2026-01-31T12:00:00Z");
    start.modified_after_ms = FloorDiv(parsed->micros, 1000);
  };
  value.ReadKeys({{"modified_after", read_time}, {"after_name", [&](Value name) { start.after_name = name.Text(); }}});
}

FileFormat ReadFileFormat(Value value) {
  const std::string name = FoldCase(value.Text());
  if (name == "delta" || name == "iceberg" || name == "hudi") Unsupported("tables as sources");
  using enum FileFormat;
  return Choose<FileFormat>(name,
                            {{"json", kJson}, {"csv", kCsv}, {"tsv", kTsv}, {"parquet", kParquet}, {"text", kText}});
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
  using enum NewColumns;
  return {
      {"columns", [&](Value v) { ReadColumns(v, source); }},
      {"column_hints", read_hints},
      {"new_columns",
       [&](Value v) {
         source.new_columns = Choose<NewColumns>(v.Text(), {{"add", kAdd}, {"ignore", kIgnore}, {"fail", kFail}});
       }},
      {"timestamp_column", [&](Value v) { source.timestamp_column = v.Text(); }},
      {"bad_data", [&](Value v) { source.bad_data = ParseBadData(v.Text()); }},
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
      {"start", [&](Value v) { ReadStart(v, source.start); }},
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

void ReadSource(Value value, const std::string& folder, PipelineConfig& config) {
  FileSourceConfig& source = config.source;
  using enum Compression;
  Keys keys = {
      {"name", [&](Value v) { source.name = v.Text(); }},
      {"path", [&](Value v) { source.path = Location::Parse(v.Text(), folder); }},
      {"storage", [&](Value v) { ReadStorage(v, source.storage); }},
      {"format", [&](Value v) { source.format = ReadFileFormat(v); }},
      {"compression",
       [&](Value v) {
         source.compression =
             Choose<Compression>(v.Text(), {{"auto", kAuto}, {"none", kNone}, {"gzip", kGzip}, {"zstd", kZstd}});
       }},
      {"quarantine_path", [&](Value v) { config.quarantine_path = Location::Parse(v.Text(), folder); }},
  };
  keys.append_range(SchemaKeys(source));
  keys.append_range(TextKeys(source.text));
  keys.append_range(FolderKeys(source, folder));
  AddUnsupported(keys, "tables as sources", {"max_commits", "changes", "table", "catalog", "map_paths"});
  value.ReadKeys(keys, {"path"});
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
    // A table's files close at every commit, before either time could pass.
    const auto check_duration = [](Value v) { v.DurationMs(); };
    rolling.ReadKeys({{"size", [&](Value v) { target.rolling_bytes = v.Bytes(); }},
                      {"interval", check_duration},
                      {"inactivity", check_duration}});
  };
  const auto read_partitions = [&](Value list) {
    std::vector<std::string> items;
    list.ForEachItem([&](Value item) { items.push_back(item.Text()); });
    target.settings.partition_by = PartitionField::ParseAll(items);
  };
  const auto read_mode = [](Value mode) {
    if (Choose<bool>(mode.Text(), {{"append", false}, {"upsert", true}})) Unsupported("upserts");
  };
  Keys keys = {
      {"path", [&](Value v) { target.path = Location::Parse(v.Text(), folder); }},
      {"storage", [&](Value v) { ReadStorage(v, target.storage); }},
      {"format", [&](Value v) { target.format = ParseTargetFormat(v.Text()); }},
      {"table", [&](Value v) { target.table = v.Text(); }},
      {"catalog", [&](Value v) { ReadCatalog(v, folder, target.catalog); }},
      {"map_paths", [&](Value v) { ReadMapPaths(v, folder, target.map_paths); }},
      {"state_path", [&](Value v) { target.state_path = Location::Parse(v.Text(), folder); }},
      {"partition_by", read_partitions},
      {"key", [&](Value list) { list.ForEachItem([&](Value v) { target.settings.key.push_back(v.Text()); }); }},
      {"ordering",
       [&](Value list) { list.ForEachItem([&](Value v) { target.settings.ordering.push_back(v.Text()); }); }},
      {"properties",
       [&](Value v) {
         v.ForEachEntry(
             [&](const std::string& key, Value setting) { target.settings.properties[key] = setting.Text(); });
       }},
      {"mode", read_mode},
      {"compression", read_codec},
      {"rolling", read_rolling},
  };
  AddUnsupported(keys, "upserts", {"delete_when"});
  value.ReadKeys(keys, {value.Has("table") || value.Has("catalog") ? "table" : "path"});
}

void RequireApart(const Location& source, const Location& written, std::string_view key) {
  if (written.Resolved().Contains(source.Resolved()))
    throw Error(ErrorKind::kConfig,
                "the source {} lies in {}, which the pipeline writes to; give {} a folder of its own",
                source.ToString(), written.ToString(), key);
}

}  // namespace

BadData ParseBadData(std::string_view text) {
  return Choose<BadData>(text,
                         {{"fail", BadData::kFail}, {"drop", BadData::kDrop}, {"quarantine", BadData::kQuarantine}});
}

std::string ParseTargetFormat(std::string_view text) {
  if (!Choose<bool>(text, {{"delta", true}, {"iceberg", true}, {"hudi", true}, {"parquet", false}, {"json", false}})) {
    Unsupported(fmt::format("the target format {}; it writes delta, iceberg and hudi", text));
  }
  return FoldCase(text);
}

PipelineConfig LoadPipelineFile(const std::string& path) {
  const std::string folder = Location::Parse(path).Parent().ToString();
  PipelineConfig config;
  const auto read_sources = [&](Value sources) {
    int count = 0;
    sources.ForEachItem([&](Value source) {
      if (++count > 1) Unsupported("several sources, which need SQL");
      ReadSource(source, folder, config);
    });
    if (count == 0) throw Error(ErrorKind::kConfig, "the list is empty");
  };
  const auto read_batch = [&](Value batch) {
    batch.ReadKeys({{"interval", [&](Value v) { config.interval_ms = v.DurationMs(); }},
                    {"max_bytes", [&](Value v) { config.limits.bytes_max = v.Bytes(); }},
                    {"max_files", [&](Value v) { config.limits.files_max = v.Integer(1, INT32_MAX); }}});
  };
  Keys keys = {{"name", [&](Value v) { config.name = v.Text(); }},
               {"sources", read_sources},
               {"target", [&](Value v) { ReadTarget(v, folder, config.target); }},
               {"map_paths", [&](Value v) { ReadMapPaths(v, folder, config.target.map_paths); }},
               {"batch", read_batch}};
  AddUnsupported(keys, "SQL", {"sql", "sql_file"});
  YamlValue::ReadFile(path, [&](Value root) { root.ReadKeys(keys, {"sources", "target"}); });
  return config;
}

void Complete(PipelineConfig& config) {
  if (config.name.empty() || !IsUtf8(config.name) || PathName(config.name).size() > kNameBytesMax) {
    throw Error(ErrorKind::kConfig,
                "a pipeline's name goes into file names, so it must have 1 to {} letters, digits, '-', '_' or '.'",
                kNameBytesMax);
  }
  FileSourceConfig& source = config.source;
  if (!source.text.records.empty() && source.text.framing == Framing::kNewline) {
    throw Error(ErrorKind::kConfig,
                "`records` reads documents, also when each is on one line; leave out `framing: newline`");
  }
  const auto exclude = [&](const Location& written, std::string_view key) {
    RequireApart(source.path, written, key);
    source.excluded.push_back(written);
  };
  config.target.Check();
  if (!config.target.format.empty() && config.target.format != "hudi") RequireNoKey(config.target.settings);
  if (!config.target.path.empty()) exclude(config.target.path, "the target");
  if (config.target.state_path) exclude(config.target.state_path->Child(PathName(config.name)), "`state_path`");
  if (config.quarantine_path) exclude(*config.quarantine_path, "`quarantine_path`");
  if (source.after_load == AfterLoad::kMove) exclude(source.move_to, "`move_to`");
}

}  // namespace lakefeed
