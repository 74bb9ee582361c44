#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "source/source.h"
#include "storage/runtime.h"

namespace lakefeed {

struct ReadResult {
  std::vector<SplitReport> reports;   // one for each split; complete only if there are no findings
  std::vector<std::string> findings;  // in the order of the splits
  SplitReport total;

  static ReadResult Of(std::vector<SplitReport> reports);
};

// Hands splits to workers, largest first unless they must keep their order. Thread-safe.
class SplitQueue {
 public:
  // `splits` must outlive it.
  SplitQueue(const std::vector<Split>& splits, const std::function<bool(size_t)>& is_wanted, int threads,
             bool keeps_order = false);

  // How many are worth starting.
  int workers() const { return workers_; }
  // Calls `read` with each split that this worker takes, and flushes its reader after the last.
  void Work(SplitReader& reader, const std::function<void(size_t)>& read);

 private:
  const std::vector<Split>& splits_;
  std::vector<size_t> order_;
  int workers_;
  std::atomic<size_t> next_ = 0;
};

// Reads all splits of a batch, largest first, on up to `threads` workers. `sink_of` gives each
// worker's sink. The first failure stops the others and is thrown; so is Stopped.
ReadResult ReadSplits(const SourceBatch& batch, const std::function<ReadSink(int worker)>& sink_of,
                      const Runtime& runtime, int threads);

// A sink that keeps nothing.
ReadSink DiscardingSink();

// Reads and revises the batch, keeping nothing, until its schema holds.
ReadResult ReadUntilSchemaFits(SourceBatch& batch, const Runtime& runtime);

// Tells a batch how its last reading went, if it has a use for that: see BatchInference::Fold.
void Fold(SourceBatch& batch, const std::vector<SplitReport>& reports);
// Whether a look at all records of a batch could change its schema.
SchemaScan SchemaScanOf(SourceBatch& batch);

}  // namespace lakefeed
