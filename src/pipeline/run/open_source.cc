#include "pipeline/run/open_source.h"

#include <algorithm>

#include "source/files/file_source.h"
#include "source/lookup/folder_lookup.h"
#include "source/table/table_cursor.h"
#include "source/table/table_source.h"

namespace lakefeed {

std::string SourceIdentity(const SourceConfig& config) {
  return config.table.has_catalog() ? config.table.table : IdentityOf(config);
}

TableSourceConfig TableOf(const SourceConfig& config) {
  TableSourceConfig table = config.table;
  table.path = config.path;
  table.storage = config.storage;
  return table;
}

bool HasCursor(const SourceState& state) { return IsFileCursor(state.cursor) || TableCursor::Decode(state.cursor); }

std::vector<std::optional<size_t>> MatchSources(const std::vector<SourceConfig>& sources,
                                                const std::vector<SourceState>& stored) {
  std::vector<std::optional<size_t>> matches(sources.size());
  const auto match_by = [&](const std::function<bool(const SourceConfig&, const SourceState&)>& is_match) {
    for (size_t i = 0; i < sources.size(); ++i) {
      for (size_t j = 0; j < stored.size() && !matches[i]; ++j) {
        if (!std::ranges::contains(matches, j) && is_match(sources[i], stored[j])) matches[i] = j;
      }
    }
  };
  match_by([](const SourceConfig& source, const SourceState& state) { return source.name == state.name; });
  match_by(
      [](const SourceConfig& source, const SourceState& state) { return SourceIdentity(source) == state.identity; });
  // Without SQL a name means little, so a stranger in the only source's place is that source, renamed and moved.
  match_by([&](const SourceConfig& source, const SourceState&) { return !source.use.has_sql && stored.size() == 1; });
  return matches;
}

bool IsTableSource(const SourceConfig& config, const SourceState* stored, const Runtime& runtime) {
  if (!config.table.format.empty() || config.table.has_catalog()) return true;
  if (config.format != FileFormat::kAuto || !config.pattern.empty()) return false;
  bool is_table = stored != nullptr && TableCursor::Decode(stored->cursor);
  if (!is_table && (stored == nullptr || !IsFileCursor(stored->cursor)))
    ResolvingSchema([&] { is_table = OpenTable(TableOf(config), runtime)->version() >= 0; });
  if (is_table && !config.file_key.empty()) {
    throw Error(ErrorKind::kConfig, "{} is a table, and the key `{}` of the source '{}' is for files; leave it out",
                config.path.ToString(), config.file_key, config.name);
  }
  if (!is_table && stored != nullptr && IsFileCursor(stored->cursor) && !config.table_key.empty()) {
    throw Error(ErrorKind::kConfig,
                "{} is read as files, and the key `{}` of the source '{}' is for a table; leave it out",
                config.path.ToString(), config.table_key, config.name);
  }
  return is_table || !config.table_key.empty();
}

std::unique_ptr<Source> OpenSource(const SourceConfig& config, const SourceState* stored, SourceMode mode,
                                   ProgressStore& progress, const Runtime& runtime) {
  const bool is_table = IsTableSource(config, stored, runtime);
  if (stored != nullptr && HasCursor(*stored) && is_table == IsFileCursor(stored->cursor)) {
    throw Error(ErrorKind::kData,
                "the source '{0}' was read as {1}, and would now be read as {2}. `lakefeed reset` with --drop '{0}' "
                "begins it at its `start`",
                config.name, is_table ? "files" : "a table", is_table ? "a table" : "files");
  }
  if (is_table) return OpenTableSource(config.name, TableOf(config), config.use, mode, progress, runtime);
  return config.use.is_lookup ? OpenFolderLookup(config, runtime) : OpenFileSource(config, mode, progress, runtime);
}

}  // namespace lakefeed
