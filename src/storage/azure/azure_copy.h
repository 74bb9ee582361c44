#pragma once

#include "storage/azure/azure_container.h"

namespace lakefeed::azure {

// Copies that the service makes by itself, so that no byte passes through this process. Each makes the blob `key` in
// `container` from one version of another blob.

// The most that CopyAtOnce takes.
inline constexpr int64_t kSyncCopyBytesMax = 256 * kMiB;
// The most blocks that one blob can have.
inline constexpr int kBlocksMax = 50'000;

// In one request.
Answer<bool> CopyAtOnce(Container& container, Container& source, const ObjectInfo& object, std::string_view key);
// Block by block, several at a time, for any size.
Answer<bool> CopyInBlocks(Container& container, Container& source, const ObjectInfo& object, std::string_view key);
// Within one container. This takes any size and passes firewalls, but the service may show an empty blob while it
// works.
Answer<bool> CopyInAccount(Container& container, const ObjectInfo& object, std::string_view key);

}  // namespace lakefeed::azure
