#pragma once

#include <algorithm>
#include <utility>

#include "base/work/work_context.h"

namespace lakefeed {

// Exponential backoff between attempts. Each wait is about twice the last, up to `longest_ms`, and has jitter, so that
// competing writers drift apart. `context` must outlive the Backoff.
class Backoff {
 public:
  Backoff(const WorkContext& context, int attempts_max, int64_t first_ms, int64_t longest_ms)
      : context_(context), attempts_left_(attempts_max), wait_ms_(first_ms), longest_ms_(longest_ms) {}

  // The length of the next wait, for a caller that does the waiting itself.
  int64_t NextMs() {
    const int64_t half_ms = std::exchange(wait_ms_, std::min(2 * wait_ms_, longest_ms_)) / 2;
    return half_ms + static_cast<int64_t>(context_.random->Next() % (half_ms + 1));
  }

  // Sleeps until the next attempt. Returns false, without sleeping, when the attempts are used up.
  [[nodiscard]] bool Wait() {
    if (--attempts_left_ <= 0) return false;
    context_.Sleep(NextMs());
    return true;
  }

 private:
  const WorkContext& context_;
  int attempts_left_;
  int64_t wait_ms_;
  int64_t longest_ms_;
};

}  // namespace lakefeed
