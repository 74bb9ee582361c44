#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "relocate/copy_task.h"
#include "storage/runtime.h"

namespace lakefeed::relocate {

// Whether the stores' metadata alone shows that `there` is a correct copy of `source`. The sizes must be equal, and so
// must the MD5s if both are known. Otherwise `there` must be no older than `source`, and no newer than `vouched_ms`,
// the time up to which an earlier run checked its copies.
bool IsKnownCopy(const ObjectInfo& source, const ObjectInfo& there, int64_t vouched_ms);

// Copies files and checks the copies. All calls share one limit on memory and one on speed. Thread-safe.
class Copier {
 public:
  // A `bytes_per_second` of 0 means no limit. Each byte that is copied, or found to be there already, is added to
  // `bytes_done`. `bytes_done` and `runtime` must outlive the copier.
  Copier(int64_t bytes_per_second, std::atomic<int64_t>& bytes_done, const Runtime& runtime)
      : bytes_per_second_(bytes_per_second), bytes_done_(bytes_done), runtime_(runtime) {}

  // Copies one file, unless the task allows for an existing copy and finds a correct one. `from` must hold `task.from`,
  // and `to` must hold `task.to`. Throws ObjectChanged if the source was removed or replaced. A wrong copy is deleted
  // and made again; after three wrong ones, throws kUnavailable.
  CopyResult Run(const CopyTask& task, ObjectStore& from, ObjectStore& to);

 private:
  class Transfer;
  class MemoryLease;

  // Waits as long as the speed limit requires for `bytes` more bytes.
  void Pace(int64_t bytes);

  const int64_t bytes_per_second_;
  std::atomic<int64_t>& bytes_done_;
  const Runtime& runtime_;
  std::mutex mutex_;
  std::condition_variable memory_freed_;
  int64_t memory_used_ = 0;
  double paid_until_ms_ = 0;  // when the bytes so far will have fitted the speed limit, on the steady clock
};

}  // namespace lakefeed::relocate
