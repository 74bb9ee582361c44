#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "pipeline/run/source_set.h"
#include "source/split_workers.h"

// One reading of a batch's inputs, through the SQL if there is any.
namespace lakefeed {

// Where a pass's rows go. All but `begin` must be thread-safe.
struct Output {
  // Takes the columns, unless there are none, before any row. Gives how many bytes should go into one batch.
  std::function<int64_t(const Schema&)> begin = [](const Schema&) { return kMiB; };
  // As AttemptWriter::Write.
  std::function<void(int worker, const RowBatch&, const Array& arrivals)> rows = [](int, const RowBatch&,
                                                                                    const Array&) {};
  std::function<void(const SourceConfig&, const BadRecord&)> bad_record = [](const SourceConfig&, const BadRecord&) {};
  std::function<void(int64_t bytes)> progress = [](int64_t) {};
  int threads = 0;  // 0 for all
};

struct Pass {
  Schema schema;                  // of the output
  int64_t rows = 0;               // likewise
  std::vector<ReadResult> reads;  // for each input
  SplitReport read;               // their sum
  int64_t files = 0;
  bool has_news = false;  // some source gave a row or a bad record

  void Fold(Inputs& inputs) const;
};

// Gives nothing if it has revised the inputs: the output is then to be discarded, and the pass run again.
std::optional<Pass> RunPass(Inputs& inputs, TargetProgress& progress, const Output& output, const Runtime& runtime);

// Runs passes, keeping nothing, until one holds.
Pass Rehearse(Inputs& inputs, TargetProgress& progress, const Runtime& runtime);

}  // namespace lakefeed
