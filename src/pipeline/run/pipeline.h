#pragma once

#include <functional>
#include <optional>

#include "pipeline/config/config.h"
#include "pipeline/run/tally.h"

namespace lakefeed {

class Monitor;

struct RunOptions {
  bool once = false;
  std::optional<int64_t> batches_max;
  std::function<void(const CommitNotice&)> on_commit;
  Monitor* monitor = nullptr;
};

// Plans, writes and commits batches until the input is drained (with `once`) or a stop is requested. Without `once`
// it waits out whatever is unavailable. Whatever it throws, each input row is in the target at most once, and a later
// run loads the rest.
Tally RunPipeline(const PipelineConfig& config, const RunOptions& options, const Runtime& runtime);

}  // namespace lakefeed
