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
  // What the import must do to finish the file.
  enum class Step : uint8_t {
    kNone,      // the file is in place, or was committed
    kWrite,     // write it from the tail and any temporary file
    kComplete,  // complete its upload
    kLeaveOut,  // the file is gone
  };

  int64_t bytes() const { return head_bytes + std::ssize(tail); }
  // Whether an object has a size that the whole file may have.
  bool Fits(const ObjectInfo& object) const { return may_be_longer ? object.size >= bytes() : object.size == bytes(); }
  // Takes an object in the store for the whole file, so that no step is left.
  void MatchTo(const ObjectInfo& object);

  std::string key;  // in the sink's store
  bool is_open = false;
  std::optional<Multipart> upload;
  std::string temporary;  // the key of the temporary file, if any
  int64_t head_bytes = 0;
  // `head_bytes` is only a lower bound
  bool may_be_longer = false;
  std::string tail;
  std::optional<int64_t> rows;

  Step step = Step::kNone;
  bool needs_commit = false;
};

// The sink's files that have any bytes, sorted by key. Throws kConfig if they do not belong below `root`, and kData for
// damage.
std::vector<SinkFile> ListFiles(SinkState state, const Location& root);

// Opens the file as its step will leave it, with zeros for what is in an upload. `file` must outlive the reader.
OpenObject Preview(const SinkFile& file, ObjectStore& store);

// Takes the file's step, which is safe to repeat. Returns false if the file is left out or its upload is gone.
[[nodiscard]] bool Finish(SinkFile& file, ObjectStore& store);

}  // namespace lakefeed::arroyo
