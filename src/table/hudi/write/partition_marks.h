#pragma once

#include <mutex>
#include <set>
#include <string>

#include "storage/object_store.h"

namespace lakefeed::hudi {

// Hudi finds partitions by a file in each. Dropping a partition takes that away, so every commit looks again.
// Thread-safe.
class PartitionMarks {
 public:
  PartitionMarks(ObjectStore& store, bool escapes_values) : store_(store), escapes_values_(escapes_values) {}

  // `folder` is empty, or ends in '/'. Throws kData if it lies inside another partition, or around one.
  void Mark(const std::string& folder, const std::string& time);

 private:
  void RequireNoNesting(const std::string& folder);

  ObjectStore& store_;
  const bool escapes_values_;
  std::mutex mutex_;
  std::set<std::string> marked_folders_;
};

}  // namespace lakefeed::hudi
