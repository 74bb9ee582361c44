#pragma once

#include <memory>

#include "storage/runtime.h"

namespace lakefeed {

// Amazon S3, or a server that speaks its protocol. Throws kConfig if there are no credentials.
std::shared_ptr<ObjectStore> OpenS3Store(const Location& root, const StorageOptions& options, const Runtime& runtime);

}  // namespace lakefeed
