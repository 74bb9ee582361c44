#include "pipeline/inspect.h"

#include <algorithm>

#include "format/conform.h"
#include "format/json/json_writer.h"
#include "pipeline/feed.h"
#include "pipeline/split_workers.h"
#include "source/file_source.h"
#include "storage/local_store.h"

namespace lakefeed {
namespace {

constexpr size_t kFirstRows = 10;

struct EnoughRows : std::exception {};

struct Opened {
  std::unique_ptr<Feed> feed;
  std::unique_ptr<Source> source;
};

// A live run may commit meanwhile, and remove what we were about to read.
Opened OpenBesideLiveRun(const PipelineConfig& config, bool with_source, const Runtime& runtime) {
  for (int tries_left = 20;; --tries_left) {
    try {
      Opened opened{std::make_unique<Feed>(config, runtime)};
      if (with_source) {
        opened.source = opened.feed->OpenSource(SourceMode::kPreview);
      } else {
        opened.feed->LoadState();
      }
      return opened;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kSuperseded || tries_left == 0) throw;
    }
  }
}

Preview Rehearse(SourceBatch& batch, const Runtime& runtime) {
  const ReadResult read = SettleSchema(batch, runtime);
  batch.Fold(read.reports);
  return {.schema = batch.schema(),
          .files = batch.files(),
          .rows = read.total.rows,
          .bad_records = read.total.bad_records,
          .rescued_rows = read.total.rescued_rows};
}

std::vector<std::string> FirstRows(const SourceBatch& batch, const Schema& shown) {
  std::vector<std::string> lines;
  ReadSink sink = DiscardingSink();
  sink.rows = [&](const RowBatch& read) {
    const auto [rows, cause] = Conform(read, batch.schema(), shown, {}, false);
    if (!rows) throw Error(ErrorKind::kData, "the rows could not be written: the column {}", cause);
    for (int64_t row = 0; row < LengthOf(rows); ++row) {
      if (lines.size() == kFirstRows) throw EnoughRows();
      AppendStrictJson(lines.emplace_back(), rows, shown, row);
    }
  };
  try {
    const auto reader = batch.NewReader(std::move(sink));
    for (const Split& split : batch.splits()) reader->Read(split);
    reader->Flush();
  } catch (const EnoughRows&) {
    return lines;
  }
  return lines;
}

}  // namespace

Preview PreviewNextBatch(const PipelineConfig& config, const Runtime& runtime) {
  const auto [feed, source] = OpenBesideLiveRun(config, true, runtime);
  const auto batch = source->Plan(config.limits, feed->target().InputSchema());
  if (!batch) return {};
  Preview preview = Rehearse(*batch, runtime);
  if (preview.schema.fields.empty()) return preview;
  preview.schema = feed->target().Begin(batch->schema(), feed->NewAttempt())->schema();
  Schema supplied = preview.schema;
  std::erase_if(supplied.fields, [&](const Field& field) { return !batch->schema().Named(field.key()); });
  preview.first_rows = FirstRows(*batch, supplied);
  return preview;
}

Preview PreviewSource(const FileSourceConfig& source_config, const BatchLimits& limits, const Runtime& runtime) {
  ProgressStore no_progress(nullptr);
  const auto source = OpenFileSource(source_config, SourceMode::kPreview, no_progress, runtime);
  source->Start();
  const auto batch = source->Plan(limits, {});
  return batch ? Rehearse(*batch, runtime) : Preview();
}

std::vector<Error> Validate(const PipelineConfig& config, const Runtime& runtime) {
  std::vector<Error> problems;
  const auto check = [&](const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      problems.push_back(error);
      return false;
    }
  };
  const bool has_target = check([&] {
    const auto feed = OpenBesideLiveRun(config, false, runtime).feed;
    for (const Location& place : {feed->target().location(), config.target.state_path.value_or(Location())}) {
      if (place.is_local()) RequireWritableFolder(place);
    }
    feed->target().InputSchema();
    if (!feed->progress().has_place() || feed->progress().root().is_local()) return;
    if (!config.target.state_path) feed->SettleProgress();
    if (!feed->progress().has_place()) return;
    const Attempt probe = feed->NewAttempt();
    feed->progress().WriteNote(probe);
    feed->progress().RemoveNote(probe);
  });
  check([&] {
    if (!has_target) return void(PreviewSource(config.source, {.bytes_max = kMiB, .files_max = 1}, runtime));
    const auto [feed, source] = OpenBesideLiveRun(config, true, runtime);
    const auto batch = source->Plan({.bytes_max = std::min(config.limits.bytes_max, 16 * kMiB), .files_max = 100},
                                    feed->target().InputSchema());
    const Schema schema = batch ? Rehearse(*batch, runtime).schema : config.source.columns.value_or(Schema());
    if (!schema.fields.empty()) feed->target().Begin(schema, feed->NewAttempt());
  });
  return problems;
}

PipelineStatus ReadStatus(const PipelineConfig& config, bool with_backlog, const Runtime& runtime) {
  const auto [feed, source] = OpenBesideLiveRun(config, with_backlog, runtime);
  return {feed->state(), feed->target().version(), source ? std::optional(source->MeasureBacklog()) : std::nullopt};
}

}  // namespace lakefeed
