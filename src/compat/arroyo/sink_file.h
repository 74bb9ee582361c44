#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compat/arroyo/sink_state.h"
#include "storage/object_store.h"
#include "storage/range_cache.h"

namespace lakefeed::arroyo {

// A file that a checkpoint has open or awaiting its commit. Its bytes are a head, which is in an upload, in a temporary
// file or in place, and then a tail.
struct SinkFile {
  enum class Step : uint8_t {
    kNone,      // it is in place, or was committed
    kWrite,     // from the tail and any temporary file
    kComplete,  // its upload
    kLeaveOut,  // it is gone
  };

  int64_t bytes() const { return head_bytes + std::ssize(tail); }
  bool Fits(const ObjectInfo& object) const { return may_be_longer ? object.size >= bytes() : object.size == bytes(); }
  // Takes an object for the whole file.
  void MatchTo(const ObjectInfo& object);

  std::string key;  // in the sink's store
  bool is_open = false;
  std::optional<Multipart> upload;
  std::string temporary;  // a key
  int64_t head_bytes = 0;
  bool may_be_longer = false;
  std::string tail;
  std::optional<int64_t> rows;

  Step step = Step::kNone;
  bool needs_commit = false;
};

// Those that have any bytes, by key. Throws kConfig if they do not belong below `root`, and kData for damage.
std::vector<SinkFile> ListFiles(SinkState state, const Location& root);

// The file as its step will leave it, with zeros for what is in an upload. `file` must outlive the reader.
OpenObject Preview(const SinkFile& file, ObjectStore& store);

// Takes the file's step, which may have been taken before. False if its upload is gone.
[[nodiscard]] bool Finish(SinkFile& file, ObjectStore& store);

}  // namespace lakefeed::arroyo
