#pragma once

#include <future>
#include <utility>

#include "base/logger.h"

namespace lakefeed {

// Starts `work` on a new thread, which logs for the same pipeline as this one. Dropping the future waits for it.
template <typename Work>
auto Async(Work work) {
  return std::async(std::launch::async, WithCurrentLogger(std::move(work)));
}

}  // namespace lakefeed
