#pragma once

#include <memory>

#include "storage/runtime.h"

namespace lakefeed {

// Opens a store in Google Cloud Storage. `runtime` must outlive it. Throws kConfig if there are no credentials.
std::shared_ptr<ObjectStore> OpenGcsStore(const Location& root, const StorageOptions& options, const Runtime& runtime);

}  // namespace lakefeed
