#pragma once

#include <algorithm>

#include "storage/runtime.h"

namespace lakefeed {

// Waits between attempts, twice as long each time and with jitter, so that rivals drift apart.
class Backoff {
 public:
  Backoff(const Runtime& runtime, int attempts_max, int64_t first_ms, int64_t longest_ms)
      : runtime_(runtime), attempts_left_(attempts_max), wait_ms_(first_ms), longest_ms_(longest_ms) {}

  // False, without waiting, when the attempts are used up.
  [[nodiscard]] bool Wait() {
    if (--attempts_left_ <= 0) return false;
    runtime_.Sleep(wait_ms_ / 2 + static_cast<int64_t>(runtime_.random->Next() % (wait_ms_ / 2 + 1)));
    wait_ms_ = std::min(2 * wait_ms_, longest_ms_);
    return true;
  }

 private:
  const Runtime& runtime_;
  int attempts_left_;
  int64_t wait_ms_;
  int64_t longest_ms_;
};

}  // namespace lakefeed
