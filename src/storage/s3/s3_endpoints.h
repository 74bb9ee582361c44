#pragma once

#include <aws/s3/S3EndpointProvider.h>

#include <memory>

namespace lakefeed {

// Returns an endpoint provider that resolves as the SDK's own does, but shares one copy of the rules. The SDK's
// provider parses them anew for each client, which leaves megabytes in the heap of every thread that has opened a
// store. Only this folder includes this header.
std::shared_ptr<Aws::S3::Endpoint::S3EndpointProviderBase> NewS3Endpoints();

}  // namespace lakefeed
