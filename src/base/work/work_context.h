#pragma once

#include <atomic>
#include <exception>
#include <memory>

#include "base/units.h"
#include "base/work/clock.h"
#include "base/work/parallel.h"
#include "base/work/retry_counter.h"

namespace lakefeed {

// Thrown to unwind work that was asked to stop. It is not a failure.
struct Stopped : std::exception {};

// What any piece of work runs under: the clock, randomness, its share of the machine, and a flag that asks it to stop.
// Tests replace each part. A copy shares the flag and the retry counter with the original, until it is given its own. A
// context must outlive whatever it is passed to.
struct WorkContext {
  Clock* clock = &SystemClock();
  Random* random = &SystemRandom();
  int threads = AvailableCores();
  int64_t memory_bytes = 0;  // 0 chooses a budget by the number of threads
  std::shared_ptr<std::atomic<bool>> stop_flag = std::make_shared<std::atomic<bool>>(false);
  std::shared_ptr<RetryCounter> retries = std::make_shared<RetryCounter>();

  int64_t MemoryBudget() const { return memory_bytes > 0 ? memory_bytes : 256 * kMiB + threads * (128 * kMiB); }
  bool stop_requested() const { return *stop_flag; }
  void ThrowIfStopped() const {
    if (stop_requested()) throw Stopped();
  }
  // Waits on the clock. Throws Stopped within kStopCheckMs of a request to stop.
  void Sleep(int64_t milliseconds) const;
};

// A signal's handler can only set a flag, so every wait looks at the stop flag this often.
inline constexpr int64_t kStopCheckMs = 100;

}  // namespace lakefeed
