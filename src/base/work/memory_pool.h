#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace lakefeed {

// The memory budget of a process, lent to the jobs that it runs side by side. It allocates nothing: a job sizes its own
// buffers by its lease. Thread-safe.
class MemoryPool {
 public:
  // A part of the budget, which is given back on destruction.
  class Lease {
   public:
    // Waits until `bytes` are free, which must be no more than the whole budget. Leases are granted in the order that
    // they were asked for.
    Lease(MemoryPool& pool, int64_t bytes);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

   private:
    MemoryPool& pool_;
    const int64_t bytes_;
  };

  explicit MemoryPool(int64_t bytes) : bytes_(bytes), free_bytes_(bytes) {}

  int64_t bytes() const { return bytes_; }

 private:
  const int64_t bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t free_bytes_;
  int64_t tickets_issued_ = 0;
  int64_t tickets_served_ = 0;
};

}  // namespace lakefeed
