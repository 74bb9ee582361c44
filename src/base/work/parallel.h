#pragma once

#include <cstddef>
#include <functional>

namespace lakefeed {

// How many requests to keep in flight where the time goes into waiting for a store.
inline constexpr int kRequestConcurrency = 16;

// The cores that this process may use.
int AvailableCores();

// Runs `work(0)` to `work(threads - 1)` at once, the first on the calling thread. Waits for all,
// then rethrows the first exception.
void RunThreads(int threads, const std::function<void(int)>& work);

// Runs `work` on each index below `count`, started in order. After an exception no more are started.
void ParallelFor(size_t count, int threads, const std::function<void(size_t)>& work);

}  // namespace lakefeed
