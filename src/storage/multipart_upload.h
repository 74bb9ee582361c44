#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/object_store.h"

namespace lakefeed {

// A store's requests for uploading one object. PutPart is called from several threads.
class MultipartRequests {
 public:
  virtual ~MultipartRequests() = default;
  virtual void PutWhole(std::string_view bytes) = 0;
  // Returns the upload's id.
  virtual std::string Begin() = 0;
  // Parts are numbered from 1. Returns the part's tag.
  virtual std::string PutPart(int number, std::string_view bytes) = 0;
  virtual void Complete(const std::vector<std::string>& tags, int64_t size) = 0;
  virtual void Abort() = 0;
};

// Sends parts in the background while the caller produces the next ones. An object smaller than one
// part goes up in a single put, unless it is prepared.
std::unique_ptr<Upload> StartMultipartUpload(std::unique_ptr<MultipartRequests> requests);

}  // namespace lakefeed
