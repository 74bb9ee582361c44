#pragma once

#include <memory>
#include <string_view>

#include "storage/object_store.h"

namespace lakefeed {

// Starts an Upload that sends its parts through `parts` in the background, while the caller produces the next ones. An
// object smaller than one part goes up in a single put, unless Prepare is called. `store` and `parts` must outlive the
// upload.
std::unique_ptr<Upload> StartMultipartUpload(ObjectStore& store, PartUploads& parts, std::string_view key);

}  // namespace lakefeed
