#include "pipeline/admin/inspect.h"

#include <algorithm>

#include "format/conform.h"
#include "format/json/json_writer.h"
#include "pipeline/run/open_source.h"
#include "pipeline/run/pass.h"
#include "storage/local/local_store.h"

namespace lakefeed {
namespace {

constexpr size_t kFirstRows = 10;

struct EnoughRows : std::exception {};

struct Opened {
  std::unique_ptr<Feed> feed;
  std::unique_ptr<SourceSet> sources;
};

// A live run may commit meanwhile, and remove what we were about to read.
Opened OpenBesideLiveRun(const PipelineConfig& config, bool with_source, const Runtime& runtime) {
  for (int tries_left = 20;; --tries_left) {
    try {
      Opened opened{std::make_unique<Feed>(config, runtime)};
      if (with_source) {
        opened.sources = std::make_unique<SourceSet>(*opened.feed, SourceMode::kPreview, runtime);
      } else {
        opened.feed->LoadState();
      }
      return opened;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kSuperseded || tries_left == 0) throw;
    }
  }
}

// Gives the columns that the target would have.
Schema TryTarget(Feed& feed, const Schema& schema, bool replaces) {
  const auto writer = feed.target().Begin(schema, feed.TermsFor(feed.NewAttempt(), replaces));
  writer->Settle();
  return writer->schema();
}

Preview PreviewOf(const Schema& schema, int64_t files, int64_t rows, const SplitReport& read) {
  return {.schema = schema,
          .files = files,
          .rows = rows,
          .bad_records = read.bad_records,
          .rescued_rows = read.rescued_rows};
}

std::vector<std::string> FirstRows(Inputs& inputs, Feed& feed, const Schema& schema, const Schema& shown,
                                   const Runtime& runtime) {
  std::vector<std::string> lines;
  const auto show = [&](int, const RowBatch& read, const Array&) {
    const auto [rows, cause] = Conform(read, schema, shown, {}, true);
    if (!rows) throw Error(ErrorKind::kData, "the rows could not be written: the column {}", cause);
    for (int64_t row = 0; row < LengthOf(rows); ++row) {
      if (lines.size() == kFirstRows) throw EnoughRows();
      AppendStrictJson(lines.emplace_back(), rows, shown, row);
    }
  };
  try {
    RunPass(inputs, feed, {.rows = show, .threads = 1}, runtime);
  } catch (const EnoughRows&) {
    return lines;
  }
  return lines;
}

}  // namespace

Preview PreviewNextBatch(const PipelineConfig& config, const Runtime& runtime) {
  const auto [feed, sources] = OpenBesideLiveRun(config, true, runtime);
  auto inputs = sources->Plan(config.limits, false);
  if (!inputs) return {};
  const Pass pass = Rehearse(*inputs, *feed, runtime);
  pass.Fold(*inputs);
  Preview preview = PreviewOf(pass.schema, pass.files, pass.rows, pass.read);
  if (preview.schema.fields.empty()) return preview;
  preview.schema = TryTarget(*feed, pass.schema, sources->replaces());
  Schema supplied = preview.schema;
  for (Field& column : supplied.fields) column.nullable |= config.target.upserts();
  std::erase_if(supplied.fields, [&](const Field& field) { return !pass.schema.Named(field.key()); });
  preview.first_rows = FirstRows(*inputs, *feed, pass.schema, supplied, runtime);
  return preview;
}

Preview PreviewSource(const SourceConfig& config, const BatchLimits& limits, const Runtime& runtime) {
  ProgressStore no_progress(nullptr);
  const auto source = OpenSource(config, nullptr, SourceMode::kPreview, no_progress, runtime);
  source->Start();
  const auto batch = IsTableSource(config, nullptr, runtime) ? nullptr : source->Plan(limits, {});
  if (!batch) return {};
  const ReadResult read = SettleSchema(*batch, runtime);
  batch->Fold(read.reports);
  return PreviewOf(batch->schema(), batch->files(), read.total.rows, read.total);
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
  for (const SourceConfig& source : config.sources) {
    if (!has_target) check([&] { PreviewSource(source, {.bytes_max = kMiB, .files_max = 1}, runtime); });
  }
  check([&] {
    if (!has_target) return;
    const auto [feed, sources] = OpenBesideLiveRun(config, true, runtime);
    auto inputs = sources->Plan({.bytes_max = std::min(config.limits.bytes_max, 16 * kMiB), .files_max = 100},
                                config.sql.has_value());
    const Pass pass = inputs ? Rehearse(*inputs, *feed, runtime) : Pass{config.sources[0].columns.value_or(Schema())};
    if (inputs) pass.Fold(*inputs);
    if (!pass.schema.fields.empty()) TryTarget(*feed, pass.schema, sources->replaces());
  });
  return problems;
}

PipelineStatus ReadStatus(const PipelineConfig& config, bool with_backlog, const Runtime& runtime) {
  const auto [feed, sources] = OpenBesideLiveRun(config, with_backlog, runtime);
  return {feed->state(), feed->target().version(), sources ? std::optional(sources->MeasureBacklog()) : std::nullopt,
          feed->target().rows_in_open_files()};
}

}  // namespace lakefeed
