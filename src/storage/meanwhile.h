#pragma once

#include <future>

#include "base/location.h"
#include "base/logger.h"

namespace lakefeed {

// Starts requests to a remote place now, so that their round trips overlap what the caller does next. For a local
// place, they are made only when their result is asked for. Dropping the future waits for what was started.
template <typename Requests>
auto Meanwhile(const Location& place, Requests requests) {
  return std::async(place.is_local() ? std::launch::deferred : std::launch::async,
                    WithCurrentLogger(std::move(requests)));
}

}  // namespace lakefeed
