#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace lakefeed {

// An upload that was started, by any process, and neither finished nor abandoned.
struct OpenUpload {
  std::string key;
  std::string id;
};

// What a store demands of the parts of one upload.
struct PartLimits {
  int64_t part_bytes_min = 0;  // of every part but the last
  int64_t part_bytes_max = 0;
  int parts_max = 0;
  bool wants_equal_parts = false;  // all parts but the last should have one size, as Cloudflare R2 demands
};

// The store does not know an upload, or one of its parts under the given tag: it was completed, aborted or expired,
// or the part was replaced.
class UploadGone : public Error {
 public:
  explicit UploadGone(std::string_view where)
      : Error(ErrorKind::kData, "the store no longer has the unfinished upload of {}, or a part of it", where) {}
};

// Uploads that outlive their process: whoever has an upload's id and the tags of its parts can finish it.
// Nothing shows under the key before Complete. Thread-safe.
class PartUploads {
 public:
  virtual ~PartUploads() = default;

  virtual PartLimits limits() const = 0;
  // Begins an upload of `key`, and returns its id. Several uploads of one key may be open.
  virtual std::string Begin(std::string_view key) = 0;
  // Stores a part durably and returns its tag. Numbers count from 1. A number that is sent again, by any process,
  // gets a new tag, and the store may forget the earlier part. May throw UploadGone.
  virtual std::string PutPart(const OpenUpload& upload, int number, std::string_view bytes) = 0;
  // Makes the object, of `size` bytes, from exactly the parts with these tags, numbered 1, 2 and so on, and drops all
  // other parts. If the upload or a part is gone, this still succeeds when the object is there with this size;
  // otherwise it throws UploadGone and leaves the upload as it is.
  virtual void Complete(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) = 0;
  // The size that Complete would give the object, if the store tells. Throws UploadGone if it has no such upload, and
  // DamagedFile if it has other parts under these numbers.
  virtual std::optional<int64_t> Measure(const OpenUpload& /*upload*/, const std::vector<std::string>& /*tags*/) {
    return std::nullopt;
  }
};

}  // namespace lakefeed
