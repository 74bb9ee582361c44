#pragma once

#include <memory>
#include <string_view>

#include "storage/object_store.h"

namespace lakefeed {

// Sends parts in the background while the caller produces the next ones. An object smaller than one
// part goes up in a single put, unless it is prepared.
std::unique_ptr<Upload> StartMultipartUpload(ObjectStore& store, PartUploads& parts, std::string_view key);

}  // namespace lakefeed
