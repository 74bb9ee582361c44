#pragma once

#include <atomic>

namespace lakefeed::cli {

// The first SIGINT or SIGTERM sets `stop_requested`, and the process ends within 30 seconds even if a
// request hangs. A second ends it at once. Either is safe: progress changes only by a commit.
void HandleSignals(std::atomic<bool>& stop_requested);

// If LAKEFEED_PARENT holds the id of the process that started this one, has the end of that be a SIGTERM here.
void FollowParent();

}  // namespace lakefeed::cli
