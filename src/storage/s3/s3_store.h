#pragma once

#include <memory>

#include "storage/runtime.h"

namespace lakefeed {

// Opens a store in Amazon S3, or on a server that speaks its protocol. `runtime` must outlive the store. Throws kConfig
// if there are no credentials.
std::shared_ptr<ObjectStore> OpenS3Store(const Location& root, const StorageOptions& options, const Runtime& runtime);

// The credentials that a store with these options would use, for signing other requests.
CredentialSource FindAwsCredentials(const StorageOptions& options);

}  // namespace lakefeed
