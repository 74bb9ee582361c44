#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>

namespace lakefeed {

// Lets one thread end another thread's wait early. A call of Wake is remembered until TakeWake. Thread-safe.
class Waker {
 public:
  void Wake() {
    const std::scoped_lock lock(mutex_);
    is_woken_ = true;
    changed_.notify_all();
  }

  // Returns whether a wake is pending, and clears it.
  bool TakeWake() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(is_woken_, false);
  }

  bool is_woken() {
    const std::scoped_lock lock(mutex_);
    return is_woken_;
  }

  // Blocks for `milliseconds` of real time, or until a wake is pending. The wake stays pending.
  void Await(int64_t milliseconds) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::milliseconds(milliseconds), [this] { return is_woken_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_woken_ = false;
};

}  // namespace lakefeed
