#include "base/work/retry_counter.h"

#include "base/work/clock.h"

namespace lakefeed {

int64_t RetryCounter::BeginFailing() {
  const std::scoped_lock lock(mutex_);
  return *failing_since_ms_.insert(SteadyMs());
}

void RetryCounter::EndFailing(int64_t since_ms) {
  const std::scoped_lock lock(mutex_);
  failing_since_ms_.erase(failing_since_ms_.find(since_ms));
}

void RetryCounter::CountRetry() {
  const std::scoped_lock lock(mutex_);
  ++retries_;
}

RetryCounter::Counts RetryCounter::Read() const {
  const std::scoped_lock lock(mutex_);
  return {retries_, failing_since_ms_.empty() ? 0 : SteadyMs() - *failing_since_ms_.begin()};
}

}  // namespace lakefeed
