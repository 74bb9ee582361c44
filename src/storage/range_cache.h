#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "storage/object_store.h"

namespace lakefeed {

// An object that is open for reading, with its size.
struct OpenObject {
  std::shared_ptr<ObjectReader> reader;
  int64_t bytes;
};

// Caches the ranges that were read from objects that never change, in a temporary file that has no name. The cache
// takes at most half of the disk's free space; what does not fit is fetched each time. Thread-safe.
class RangeCache {
 public:
  RangeCache();

  // Returns a reader of the object called `name` that reads through the cache. Calls `open` only if the cache does not
  // have that object open already.
  OpenObject Open(const std::string& name, const std::function<OpenObject()>& open);
  // Forgets the objects that were not opened since the last sweep.
  void Sweep();

 private:
  class Blocks;
  class Copy;
  struct Entry {
    OpenObject object;
    bool was_opened = true;
  };

  std::shared_ptr<Blocks> blocks_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace lakefeed
