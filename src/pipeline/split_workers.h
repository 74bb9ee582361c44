#pragma once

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
};

// Reads all splits of a batch, largest first, on up to `runtime.threads` workers. `sink_of` gives each
// worker's sink. The first failure stops the others and is thrown; so is Stopped.
ReadResult ReadSplits(const SourceBatch& batch, const std::function<ReadSink(int worker)>& sink_of,
                      const Runtime& runtime);

// A sink that keeps nothing.
ReadSink DiscardingSink();

// Reads and revises the batch, keeping nothing, until its schema holds.
ReadResult SettleSchema(SourceBatch& batch, const Runtime& runtime);

}  // namespace lakefeed
