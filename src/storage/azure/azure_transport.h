#pragma once

#include <memory>

#include "storage/runtime.h"

namespace Azure::Core::Http {
class HttpTransport;
}

namespace lakefeed::azure {

// Carries the requests of Azure's library over lakefeed's own HTTP client. The library's transport cannot be given a
// limit on a stalled connection, and does not heed a stop. A reply that is not provably Azure's fails as if the
// connection had. `runtime` must outlive the result.
std::shared_ptr<Azure::Core::Http::HttpTransport> NewTransport(const Runtime& runtime);

}  // namespace lakefeed::azure
