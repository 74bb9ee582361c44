#pragma once

#include <atomic>

namespace lakefeed::cli {

// The first SIGINT or SIGTERM sets `stop_requested`, and the process ends within 30 seconds even if a
// request hangs. A second ends it at once. Either is safe: progress changes only by a commit.
void HandleSignals(std::atomic<bool>& stop_requested);

}  // namespace lakefeed::cli
