#include "pipeline/run/safeguards.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "source/source_kind.h"

namespace lakefeed {
namespace {

// A folder may be shared between pipelines by `pattern`, or emptied by `after_load`.
bool HasLoadedSomeOf(const SourceConfig& source, const SourceState& theirs, ProgressStore& progress,
                     const Runtime& runtime) {
  if (theirs.identity != SourceIdentity(source) || !theirs.has_position()) return false;
  const auto kind = std::ranges::find(SourceKinds(), theirs.kind, &SourceKind::name);
  if (kind == SourceKinds().end() || !kind->is_shared_in_parts) return true;
  const auto fresh = kind->open(source, {SourceMode::kPreview, progress, runtime});
  const auto resumed = kind->open(source, {SourceMode::kPreview, progress, runtime});
  resumed->Open(&theirs);
  // Measured in this order, a file that arrives meanwhile cannot hide what they have loaded.
  const int64_t bytes_left = resumed->backlog(Freshness::kMeasured).bytes;
  return bytes_left < fresh->backlog(Freshness::kMeasured).bytes;
}

// The source of ours that the other pipeline has loaded from, if any.
const SourceConfig* SourceSharedWith(const std::string& name, const PipelineConfig& config, const Runtime& runtime) {
  TargetConfig theirs = config.target;
  theirs.state_path.reset();
  const auto target = OpenTarget(theirs, name, runtime);
  const auto marker = target->view().marker();
  if (!marker) return nullptr;
  ProgressStore progress(target->OpenProgress(false));
  for (const SourceState& stored : progress.Load(*marker).sources) {
    for (const SourceConfig& source : config.sources) {
      if (!source.start.is_given && !source.use.is_lookup && HasLoadedSomeOf(source, stored, progress, runtime))
        return &source;
    }
  }
  return nullptr;
}

}  // namespace

void RequireNoPredecessor(const PipelineConfig& config, const Runtime& runtime) {
  for (const std::string& name : ListPipelines(config.target, runtime)) {
    const SourceConfig* shared = nullptr;
    try {
      if (name != config.name) shared = SourceSharedWith(name, config, runtime);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData && error.kind() != ErrorKind::kConfig) throw;
      Warn("cannot tell what the pipeline '{}' has loaded into {}: {}", name, config.target.Describe(), error.what());
    }
    if (shared == nullptr) continue;
    throw Error(
        ErrorKind::kConfig,
        "the pipeline '{0}' has loaded {1} into {2} already, and the new pipeline '{3}' would load those rows "
        "again. Progress is kept under a pipeline's name, so to go on from it, set `name: {0}` (or --name {0}). "
        "To start anew on purpose, give the source a `start`: `all` loads everything again, and `latest` only "
        "what comes from now on",
        name, SourceIdentity(*shared), config.target.Describe(), config.name);
  }
}

void RequireSameMode(const PipelineConfig& config, const State& state) {
  if (!config.upserts_for_key_alone || config.refreshes || state.rows == 0 || state.upserted == true) return;
  throw Error(ErrorKind::kConfig,
              "the pipeline '{}' has appended to {} so far, and a `key` without a `mode` means upsert. Set `mode: "
              "append` to go on appending (only Hudi takes a `key` beside that), or `mode: upsert` to keep one row for "
              "each key from now on",
              config.name, config.target.Describe());
}

void RequireSameMeaning(const PipelineConfig& config, const State& state) {
  const Meaning& meaning = config.meaning;
  if (config.refreshes || config.target.mode == WriteMode::kOverwrite || (state.rows == 0 && !state.incremental))
    return;
  if (meaning.made_over == RowsMadeOver::kAll && state.made_over == RowsMadeOver::kBatch) {
    throw Error(ErrorKind::kConfig,
                "the pipeline '{}' has so far run its SQL on each batch alone, and now it means the SQL over all "
                "input, so the rows in {} may be wrong. Run once with --full-refresh to compute them again, or set "
                "`sql_over: batch` to go on as before",
                config.name, config.target.Describe());
  }
  const bool goes_on =
      meaning.is_incremental || (meaning.made_over == RowsMadeOver::kRow && config.sql_over == SqlOver::kBatch);
  if (state.made_over != RowsMadeOver::kAll || goes_on) return;
  throw Error(
      ErrorKind::kConfig,
      "{} holds the result of SQL over all input, and the pipeline '{}' would now add the rows of each batch to that, "
      "since {}. Run once with --full-refresh to replace its rows, or {}",
      config.target.Describe(), config.name, meaning.reason.empty() ? "it takes each row by itself" : meaning.reason,
      meaning.reason.empty() ? "set `sql_over: batch` to keep them" : "go back to the earlier SQL and `sql_over: all`");
}

std::optional<std::string> FindForeignRows(TargetProgress& progress) {
  TargetTable* const table = progress.target().as_table();
  if (table == nullptr) return std::nullopt;
  const auto [rows, in_others_files, may_be_mixed] = table->CountRows();
  if (in_others_files > 0)
    return fmt::format("another engine or pipeline wrote the files of {}, out of {}", CountOf(in_others_files, "row"),
                       FormatCount(rows));
  if (const int64_t unexplained = rows - std::max<int64_t>(progress.state().own_rows, 0); unexplained > 0) {
    return fmt::format(
        "{} out of {} came from another writer, or from input that a reset or a removed source has forgotten",
        CountOf(unexplained, "row"), FormatCount(rows));
  }
  if (rows == 0 || !may_be_mixed) return std::nullopt;
  return "another engine or pipeline has written to it, and upserts or compactions may have mixed those rows with this "
         "pipeline's";
}

void RefuseRefresh(const PipelineConfig& config, const std::vector<std::string>& losses) {
  throw Error(ErrorKind::kConfig,
              "a full refresh would delete rows of {} that it may not bring back: {}. Nothing was changed; to replace "
              "them all the same, add --yes",
              config.target.Describe(), Join(losses, "; and "));
}

}  // namespace lakefeed
