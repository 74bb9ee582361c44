#include "pipeline/reset.h"

#include <algorithm>

#include "pipeline/feed.h"
#include "pipeline/quarantine.h"
#include "source/file_source.h"

namespace lakefeed {
namespace {

// The state to go on from, for a request that may be there to mend it.
State BaseState(Feed& feed, const ResetRequest& request, ResetResult& result) {
  const bool replaces_cursor = request.rewind || request.skip_existing;
  if (!replaces_cursor && !request.accept_target) {
    feed.LoadState();
    return feed.state();
  }
  const std::optional<Attempt> marker = feed.target().marker();
  Attempt base = feed.progress().NewestAttempt();
  // A log that was cut back names a state that may be gone by now.
  if (marker && (base.batch <= marker->batch + 1 || feed.progress().Has(*marker))) base = *marker;
  try {
    State state = feed.progress().Load(base);
    if (marker != base && !replaces_cursor) {
      result.warnings.push_back(fmt::format(
          "the table does not show that the batches up to {} are in it; rows of any that is not will be missing",
          base.batch));
    }
    return state;
  } catch (const DamagedFile& damage) {
    if (!replaces_cursor)
      throw Error(ErrorKind::kData, "there is no progress to go on from: {}; use --rewind or --skip-existing",
                  damage.what());
    return {.attempt = base};
  }
}

void DropSources(const ResetRequest& request, State& next, ResetResult& result) {
  for (const std::string& name : request.drop) {
    if (std::erase_if(next.sources, [&](const SourceState& source) { return source.name == name; }) == 0) {
      throw Error(ErrorKind::kConfig,
                  "the stored progress has no source '{}'; `lakefeed status` lists those that it has", name);
    }
    result.changes.push_back(fmt::format("drop the cursor of the source '{}'", name));
    result.warnings.push_back(fmt::format(
        "if '{}' is in the pipeline again it begins at its `start`, and rows that it had loaded may repeat", name));
  }
}

}  // namespace

ResetResult ResetPipeline(const PipelineConfig& config, const ResetRequest& request, bool apply,
                          const Runtime& runtime) {
  Feed feed(config, runtime);
  if (!feed.progress().has_place())
    throw Error(ErrorKind::kConfig, "the catalog has no table {}, so there is nothing to reset",
                config.target.Describe());
  if (apply) feed.target().Recover();
  const int64_t newest = feed.progress().NewestAttempt().batch;
  const int64_t committed = feed.target().marker().value_or(Attempt()).batch;
  if (feed.target().version() < 0 || newest + committed == 0) {
    throw Error(ErrorKind::kConfig,
                "the pipeline '{}' has committed nothing to {}, so there is nothing to reset; to start afresh, delete "
                "{} if it exists",
                config.name, config.target.Describe(), feed.progress().root().ToString());
  }
  ResetResult result;
  const State base = BaseState(feed, request, result);
  // Past every stored state, so that none of them is taken for a sign of a lost marker.
  const int64_t batch = (newest > committed + 1 ? newest : std::max(committed, base.attempt.batch)) + 1;
  State next = base.Successor({batch, feed.NewAttempt().tag});
  const SourceState* const stored = feed.StoredSource(base);
  const std::string identity = IdentityOf(config.source);

  if (request.accept_target)
    result.changes.push_back(fmt::format("accept the table as it is, and go on after batch {}", base.attempt.batch));
  if (request.accept_path) {
    if (stored == nullptr)
      throw Error(ErrorKind::kConfig, "the stored progress has no source '{}'", config.source.name);
    result.changes.push_back(fmt::format("take {} for the files that were at {}", identity, stored->identity));
    result.warnings.emplace_back("a file under another name than before is loaded again, and its rows repeat");
    next.sources[stored - base.sources.data()].identity = identity;
  }
  DropSources(request, next, result);
  if (request.rewind) {
    result.changes.push_back(fmt::format("forget which files of {} were loaded", identity));
    result.warnings.push_back(fmt::format(
        "the next run loads every file again: rows that are still in the table will repeat ({} loaded so far)",
        CountOf(base.rows, "row")));
  } else if (request.skip_existing) {
    result.changes.push_back(fmt::format("take every file now in {} as loaded", identity));
    result.warnings.emplace_back("rows of those files that are not in the table yet will never be loaded");
  }
  if (!apply) return result;

  if (request.rewind || request.skip_existing) {
    FileSourceConfig restarted = config.source;
    restarted.start = {.latest = request.skip_existing};
    const auto source = OpenFileSource(restarted, SourceMode::kPreview, feed.progress(), runtime);
    source->Start();
    next.sources = {source->Stage(next.attempt)};
    if (stored != nullptr) next.sources[0].schema = stored->schema;
  }
  if (feed.target().marker()) PublishQuarantine(base, feed.progress(), config, runtime);
  feed.CommitAlone(std::move(next), true);
  return result;
}

}  // namespace lakefeed
