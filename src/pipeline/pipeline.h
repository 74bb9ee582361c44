#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "pipeline/config.h"

namespace lakefeed {

// What one batch committed, or several in sum.
struct Tally {
  int64_t batches = 0;
  int64_t rows = 0;
  int64_t input_files = 0;
  int64_t input_bytes = 0;
  int64_t output_files = 0;
  int64_t output_bytes = 0;
  int64_t bad_records = 0;
  int64_t rescued_rows = 0;
  int64_t rows_updated = 0;  // of those that the table had
  int64_t rows_deleted = 0;
  int64_t skipped_sources = 0;  // whose schemas could not be resolved

  void Add(const Tally& other);
};

struct CommitNotice {
  int64_t batch = 0;
  int64_t version = 0;
  int64_t duration_ms = 0;
  Tally tally;
  Backlog backlog;
};

// A run's progress, for another thread to watch. Rows and bytes count the batch in hand too.
struct Meter {
  std::atomic<int64_t> rows = 0;
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> backlog_bytes = 0;
};

struct RunOptions {
  bool once = false;
  std::optional<int64_t> batches_max;
  std::function<void(const CommitNotice&)> on_commit;
  Meter* meter = nullptr;
};

// Plans, writes and commits batches until the input is drained (with `once`) or a stop is requested.
// Whatever it throws, each input row is in the target at most once, and a later run loads the rest.
Tally RunPipeline(const PipelineConfig& config, const RunOptions& options, const Runtime& runtime);

}  // namespace lakefeed
