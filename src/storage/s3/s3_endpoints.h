#pragma once

#include <aws/s3/S3EndpointProvider.h>

#include <memory>

namespace lakefeed {

// Resolves as the SDK's own provider does, but by one copy of the rules. That one parses them anew for each client,
// which leaves megabytes in the heap of every thread that has opened a store. Only this folder includes this header.
std::shared_ptr<Aws::S3::Endpoint::S3EndpointProviderBase> NewS3Endpoints();

}  // namespace lakefeed
