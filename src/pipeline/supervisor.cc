#include "pipeline/supervisor.h"

#include <algorithm>

#include "base/log.h"
#include "base/logger.h"
#include "base/work/allocator.h"

namespace lakefeed {
namespace {

// Pipelines take turns if each would get less memory than this.
constexpr int64_t kStepMemoryMin = 128 * kMiB;
// Request threads come and go, and leave free pages in ever more of the allocator's arenas.
constexpr int64_t kHeapTrimIntervalMs = 5 * kSecondMs;

}  // namespace

Supervisor::Supervisor(const Runtime& runtime)
    : runtime_(runtime), executor_(runtime.threads), memory_(runtime.MemoryBudget()) {}

Pipeline& Supervisor::Add(PipelineConfig config, RunOptions options, const Runtime& runtime) {
  Require(runtime.stop_flag == runtime_.stop_flag, "all pipelines of a supervisor heed one stop flag");
  return pipelines_.emplace_back(std::move(config), std::move(options), runtime);
}

void Supervisor::Run() {
  Executor::Run(static_cast<int>(pipelines_.size()), [this](int index) {
    Pipeline& pipeline = pipelines_[index];
    // The log lines of a pipeline that runs alone need no name.
    Logger logger(pipelines_.size() > 1 ? pipeline.config().name : "");
    const LogScope scope(logger);
    Drive(pipeline);
  });
}

void Supervisor::Drive(Pipeline& pipeline) {
  try {
    while (const std::optional<Due> due = Step(pipeline)) {
      // A run that keeps up has time for page faults.
      KeepSparePages(pipeline.options().once || due->in_ms == 0);
      WaitUntil(*due, pipeline.waker());
    }
  } catch (const std::exception& failure) {
    // Run throws only when the others have ended too, which may be never.
    if (pipelines_.size() > 1) Log(LogLevel::kError, failure.what());
    throw;
  }
}

std::optional<Due> Supervisor::Step(Pipeline& pipeline) {
  if (!pipeline.options().once && SteadyMs() - heap_trimmed_ms_ > kHeapTrimIntervalMs) {
    heap_trimmed_ms_ = SteadyMs();
    TrimHeapAbove(0);
  }
  const int64_t bytes = std::max(memory_.bytes() / std::ssize(pipelines_), std::min(memory_.bytes(), kStepMemoryMin));
  const MemoryPool::Lease memory(memory_, bytes);
  const Executor::Lease cores(executor_);
  return pipeline.Step(cores.threads(), bytes);
}

void Supervisor::WaitUntil(Due due, Waker& waker) const {
  for (int64_t left_ms = due.in_ms; left_ms > 0 && !runtime_.stop_requested(); left_ms -= kStopCheckMs) {
    const int64_t slice_ms = std::min(left_ms, kStopCheckMs);
    due.wakes_on_input ? runtime_.clock->SleepUnlessWoken(slice_ms, waker) : runtime_.clock->SleepMs(slice_ms);
    if (due.wakes_on_input && waker.is_woken()) return;
  }
}

Tally RunPipeline(const PipelineConfig& config, const RunOptions& options, const Runtime& runtime) {
  Supervisor supervisor(runtime);
  const Pipeline& pipeline = supervisor.Add(config, options);
  supervisor.Run();
  return pipeline.total();
}

}  // namespace lakefeed
