#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "source/source.h"
#include "storage/runtime.h"

namespace lakefeed {

// The outcome of reading a batch's splits once.
struct ReadResult {
  std::vector<SplitReport> reports;   // one for each split; complete only if there are no findings
  std::vector<std::string> findings;  // in the order of the splits
  SplitReport total;                  // the sums of the reports' counts

  static ReadResult Of(std::vector<SplitReport> reports);
};

// Hands splits to workers, largest first unless they must keep their order. Thread-safe.
class SplitQueue {
 public:
  // Queues the splits whose index `is_wanted` accepts. `splits` must outlive the queue.
  SplitQueue(const std::vector<Split>& splits, const std::function<bool(size_t)>& is_wanted, int threads,
             bool keeps_order = false);

  // How many workers are worth starting, at most `threads`.
  int workers() const { return workers_; }
  // Calls `read` with each split that this worker takes, and flushes its reader after the last.
  void Work(SplitReader& reader, const std::function<void(size_t)>& read);

 private:
  const std::vector<Split>& splits_;
  std::vector<size_t> order_;
  int workers_;
  std::atomic<size_t> next_ = 0;
};

// Reads all splits of a batch, largest first, on up to `threads` workers. `sink_of` gives each worker's sink. The first
// failure stops the other workers and is thrown. Throws Stopped if the run is asked to stop.
ReadResult ReadSplits(const SourceBatch& batch, const std::function<ReadSink(int worker)>& sink_of,
                      const Runtime& runtime, int threads);

// A sink that keeps nothing.
ReadSink DiscardingSink();

// Reads the batch, discarding its rows, and revises it until a reading has no findings. Returns that last reading.
ReadResult ReadUntilSchemaFits(SourceBatch& batch, const Runtime& runtime);

// Passes the reports of a batch's last reading to BatchInference::Fold. Does nothing if the batch has no inference.
void Fold(SourceBatch& batch, const std::vector<SplitReport>& reports);
// Whether a batch needs a schema scan. A batch without an inference never does.
SchemaScan SchemaScanOf(SourceBatch& batch);

}  // namespace lakefeed
