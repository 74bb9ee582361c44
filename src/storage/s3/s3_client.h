#pragma once

#include <memory>

#include "storage/storage_options.h"

namespace Aws::S3 {
class S3Client;
}

namespace lakefeed {

// Sets up the AWS SDK's client: its credentials, region and endpoint. The client never retries by itself. Throws
// kConfig if there are no credentials.
std::shared_ptr<Aws::S3::S3Client> ConnectToS3(const StorageOptions& options);

// Whether these options give credentials that nothing can renew while this process lives.
bool HasFixedCredentials(const StorageOptions& options);

}  // namespace lakefeed
