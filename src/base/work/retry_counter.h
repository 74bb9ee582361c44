#pragma once

#include <cstdint>
#include <mutex>
#include <set>

namespace lakefeed {

// Counts the requests that one pipeline has sent again, and knows which of them are still failing. Thread-safe.
class RetryCounter {
 public:
  struct Counts {
    int64_t retries = 0;
    int64_t failing_ms = 0;  // how long the oldest unfinished request has been failing
  };

  // Records that a request has failed for the first time. Returns the moment, which the caller passes to EndFailing.
  int64_t BeginFailing();
  // Records that the request for which BeginFailing returned `since_ms` has succeeded or was given up.
  void EndFailing(int64_t since_ms);
  void CountRetry();

  Counts Read() const;

 private:
  mutable std::mutex mutex_;
  std::multiset<int64_t> failing_since_ms_;
  int64_t retries_ = 0;
};

}  // namespace lakefeed
