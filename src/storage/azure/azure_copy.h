#pragma once

#include "storage/azure/azure_container.h"

namespace lakefeed::azure {

// Copies that the service makes by itself, so that no byte passes through this process. Each makes the blob `key` in
// `container` from another blob.

// The size of the largest blob that CopyAtOnce can copy.
inline constexpr int64_t kSyncCopyBytesMax = 256 * kMiB;
// The most blocks that one blob can have.
inline constexpr int kBlocksMax = 50'000;

// Copies a blob of up to kSyncCopyBytesMax in one request.
Answer<bool> CopyAtOnce(Container& container, Container& source, const ObjectInfo& object, std::string_view key);
// Copies a blob of any size block by block, several blocks at a time.
Answer<bool> CopyInBlocks(Container& container, Container& source, const ObjectInfo& object, std::string_view key);
// Copies a blob within one container, and waits until the service has finished. This takes any size and passes
// firewalls, but the service may show an empty blob while it works. Unlike the other copies, it does not check that the
// source is still the listed version.
Answer<bool> CopyInAccount(Container& container, const ObjectInfo& object, std::string_view key);

}  // namespace lakefeed::azure
