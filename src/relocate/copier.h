#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "relocate/copy_task.h"
#include "storage/runtime.h"

namespace lakefeed::relocate {

// Whether the stores' own word shows that `there` is a right copy of `source`.
bool IsKnownCopy(const ObjectInfo& source, const ObjectInfo& there, int64_t vouched_ms);

// Copies files and checks them, within one limit of memory and one of speed. Thread-safe.
class Copier {
 public:
  // A speed of 0 is no limit. Adds each byte that is dealt with to `bytes_done`.
  Copier(int64_t bytes_per_second, std::atomic<int64_t>& bytes_done, const Runtime& runtime)
      : bytes_per_second_(bytes_per_second), bytes_done_(bytes_done), runtime_(runtime) {}

  // The stores hold the task's two places. Throws ObjectChanged, or kUnavailable if no copy comes out right.
  CopyResult Run(const CopyTask& task, ObjectStore& from, ObjectStore& to);

 private:
  class Transfer;
  class MemoryLease;

  void Pace(int64_t bytes);

  const int64_t bytes_per_second_;
  std::atomic<int64_t>& bytes_done_;
  const Runtime& runtime_;
  std::mutex mutex_;
  std::condition_variable memory_freed_;
  int64_t memory_used_ = 0;
  double paid_until_ms_ = 0;
};

}  // namespace lakefeed::relocate
