#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "base/clock.h"
#include "base/location.h"
#include "base/parallel.h"
#include "base/units.h"
#include "storage/object_store.h"
#include "storage/storage_options.h"

namespace lakefeed {

class Database;
class HttpClient;
struct DatabaseAddress;
struct Runtime;

// The store for a location's scheme.
std::shared_ptr<ObjectStore> OpenStore(const Location& root, const StorageOptions& options, const Runtime& runtime);

// For catalogs. See database.h and http.h.
std::shared_ptr<Database> OpenDatabase(const DatabaseAddress& address);
std::shared_ptr<HttpClient> OpenHttpClient(const Runtime& runtime);

// Thrown to unwind work that was asked to stop. Not a failure.
struct Stopped : std::exception {};

// All that the layers above take from the outside world, so that a test can replace each part.
// It must outlive what it is passed to.
struct Runtime {
  Clock* clock = &SystemClock();
  Random* random = &SystemRandom();
  std::function<std::shared_ptr<ObjectStore>(const Location&, const StorageOptions&, const Runtime&)> open_store =
      OpenStore;
  std::function<std::shared_ptr<Database>(const DatabaseAddress&)> open_database = OpenDatabase;
  std::function<std::shared_ptr<HttpClient>(const Runtime&)> open_http_client = OpenHttpClient;
  int threads = AvailableCores();
  int64_t memory_bytes = 0;  // 0 chooses by the number of threads
  std::atomic<bool> stop_requested = false;

  std::shared_ptr<ObjectStore> Open(const Location& root, const StorageOptions& options) const {
    return open_store(root, options, *this);
  }
  int64_t MemoryBudget() const { return memory_bytes > 0 ? memory_bytes : 256 * kMiB + threads * (128 * kMiB); }
  // Throws Stopped as soon as a stop is requested.
  void Sleep(int64_t milliseconds) const;
  void ThrowIfStopped() const {
    if (stop_requested) throw Stopped();
  }
};

}  // namespace lakefeed
