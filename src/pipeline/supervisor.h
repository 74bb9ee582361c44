#pragma once

#include <atomic>
#include <deque>
#include <optional>

#include "base/work/executor.h"
#include "base/work/memory_pool.h"
#include "pipeline/run/pipeline.h"

namespace lakefeed {

// Runs any number of pipelines in one process. It owns the threads and the memory, lends them to each step, and does
// the waiting between steps. A pipeline that fails, or waits for its store, does not stop the others.
class Supervisor {
 public:
  // `runtime` gives the threads and the memory to share, the clock to wait on, and the flag that stops all pipelines.
  explicit Supervisor(const Runtime& runtime);

  // Adds a pipeline, which lives as long as the supervisor. Call it before Run. `runtime` may give the pipeline other
  // stores than the supervisor's, and must share the supervisor's stop flag.
  Pipeline& Add(PipelineConfig config, RunOptions options, const Runtime& runtime);
  Pipeline& Add(PipelineConfig config, RunOptions options) {
    return Add(std::move(config), std::move(options), runtime_);
  }

  // Steps the pipelines until all have ended. Then rethrows the first failure, if any had one.
  void Run();

 private:
  void Drive(Pipeline& pipeline);
  std::optional<Due> Step(Pipeline& pipeline);
  // Returns early if a stop is requested.
  void WaitUntil(Due due, Waker& waker) const;

  const Runtime runtime_;
  Executor executor_;
  MemoryPool memory_;
  std::deque<Pipeline> pipelines_;
  std::atomic<int64_t> heap_trimmed_ms_ = SteadyMs();
};

// Runs one pipeline to its end, and gives what it has committed.
Tally RunPipeline(const PipelineConfig& config, const RunOptions& options, const Runtime& runtime);

}  // namespace lakefeed
