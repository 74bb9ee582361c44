#pragma once

#include <algorithm>
#include <atomic>
#include <functional>

#include "base/work/parallel.h"

namespace lakefeed {

// The threads of a process, shared between the jobs that it runs side by side. Thread-safe.
//
// Each job has a thread of its own to drive it, so a job that is blocked on a slow store never holds up another. For
// work that keeps cores busy, a job takes a lease, which says how many threads it may start.
class Executor {
 public:
  // A job's share of the threads: the executor's threads divided by the number of leases held when this one is taken,
  // and at least one. The share does not change afterwards.
  class Lease {
   public:
    explicit Lease(Executor& executor)
        : executor_(executor), threads_(std::max(1, executor.threads_ / ++executor.leases_)) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { --executor_.leases_; }

    int threads() const { return threads_; }

   private:
    Executor& executor_;
    const int threads_;
  };

  explicit Executor(int threads) : threads_(threads) {}

  // Drives the jobs 0 to `jobs` - 1 at once, the first on the calling thread, and returns when all have ended.
  static void Run(int jobs, const std::function<void(int job)>& drive) { RunThreads(jobs, drive); }

 private:
  const int threads_;
  std::atomic<int> leases_ = 0;
};

}  // namespace lakefeed
