#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "source/files/file_config.h"
#include "source/table/table_config.h"
#include "target/target.h"

namespace lakefeed {

class SqlScript;

// One entry of `sources`. Whether it is files or a table may show only once it is opened.
struct SourceConfig : FileSourceConfig {
  TableSourceConfig table = {};  // its path and storage are those above
  std::string label = {};        // for people, if not its name
  // A key that was given and suits only files, and one that suits only a table.
  std::string file_key = {};
  std::string table_key = {};
  bool skips_schema_failure = false;

  const std::string& Label() const { return label.empty() ? name : label; }
};

// Progress that another program keeps in the same target, and that either may go on from.
class SharedProgress {
 public:
  virtual ~SharedProgress() = default;
  // At the start of a run. May replace or drop stored cursors, and set where sources without one start.
  virtual void Adopt(Target& target, std::vector<SourceState>& stored, std::vector<SourceConfig>& sources) = 0;
  // For the commit of `next`. Throws kSuperseded if the other program has committed meanwhile.
  virtual CommitProperties PropertiesFor(Target& target, const State& next) = 0;
  // The entries that Adopt has skipped so far. Thread-safe.
  virtual int64_t malformed_entries() const = 0;
};

struct PipelineConfig {
  std::string name = "default";
  std::string file;  // that it was read from, if any
  std::vector<SourceConfig> sources = {{{.name = "0"}}};
  std::optional<std::string> sql;
  std::optional<std::string> sql_as_written;         // if that differs: its variables may hold secrets
  std::map<std::string, std::string> sql_variables;  // those that the environment has set, by name
  std::shared_ptr<const SqlScript> script;           // which Complete makes of that
  std::optional<Location> quarantine_path;
  TargetConfig target;
  int64_t interval_ms = 10 * kSecondMs;
  BatchLimits limits = {.bytes_max = kGiB, .files_max = 10'000};               // for each source
  BatchLimits task_limits = {.bytes_max = 1024 * kGiB, .files_max = 100'000};  // where tasks share a batch
  bool refreshes = false;              // the first batch reads all input again, and replaces the table's rows
  bool may_lose_rows = false;          // a refresh goes on although it would not bring back all rows
  bool upserts_for_key_alone = false;  // nothing but the target's `key` has chosen its mode

  // For pipelines that stand in for another program's job.
  std::shared_ptr<SharedProgress> shared_progress;
  // Gives the name under which a column or a field is written; a column is left out if that is empty.
  std::function<std::string(const std::string& name, bool is_column)> name_on_writing;
  bool narrows_hugeints = false;
  bool commits_when_idle = false;
};

// Reads a pipeline file, whose text may come from standard input instead. Throws kConfig, listing every problem with
// its line.
PipelineConfig LoadPipelineFile(const std::string& path, bool is_on_stdin = false);

// For values that also come from the command line. Each throws kConfig.
BadData ParseBadData(std::string_view text);
WriteMode ParseMode(std::string_view text);
std::string ParseTargetFormat(std::string_view text);
// A file that the configuration names, less any byte-order mark.
std::string ReadTextFile(const Location& file, const StorageOptions& storage);

// Checks what no single key shows, and fills in what follows from several. Throws kConfig.
void Complete(PipelineConfig& config);

}  // namespace lakefeed
