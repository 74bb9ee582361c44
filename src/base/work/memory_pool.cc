#include "base/work/memory_pool.h"

#include "base/error.h"

namespace lakefeed {

MemoryPool::Lease::Lease(MemoryPool& pool, int64_t bytes) : pool_(pool), bytes_(bytes) {
  Require(bytes <= pool.bytes_, "a lease fits its pool");
  std::unique_lock lock(pool.mutex_);
  const int64_t ticket = pool.tickets_issued_++;
  pool.changed_.wait(lock, [&] { return ticket == pool.tickets_served_ && bytes <= pool.free_bytes_; });
  pool.free_bytes_ -= bytes;
  ++pool.tickets_served_;
  pool.changed_.notify_all();
}

MemoryPool::Lease::~Lease() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.free_bytes_ += bytes_;
  pool_.changed_.notify_all();
}

}  // namespace lakefeed
