#pragma once

#include <cstdint>
#include <string>

#include "base/json_fwd.h"
#include "storage/object_store.h"

// A request to copy one file, and its result. Both are plain values with no credentials, so that they can be passed
// between processes.
namespace lakefeed::relocate {

// Says which version of which file to copy, and where to.
struct CopyTask {
  Location from;
  ObjectInfo object;  // the version to copy; its key is ignored
  Location to;
  bool may_be_there = false;  // if set, a correct copy that is already at `to` is kept
  // A copy that was last modified at or before this time, on its store's clock, was checked by an earlier run.
  int64_t vouched_ms = -1;

  Json ToJson() const;
  // Throws Json::exception for malformed input, or kConfig if a newer version of lakefeed wrote the task.
  static CopyTask FromJson(const Json& json);
};

// How one file was copied.
struct CopyResult {
  int64_t bytes = 0;
  bool was_there = false;     // a correct copy existed, so nothing was copied
  bool is_by_server = false;  // the store copied the file itself, and no byte passed through this process
  bool has_checksum = false;  // two checksums were compared, and not only the sizes

  Json ToJson() const;
  static CopyResult FromJson(const Json& json);
};

}  // namespace lakefeed::relocate
