#pragma once

#include <memory>

#include "storage/runtime.h"

namespace lakefeed {

// Opens a store in Azure Blob Storage, with or without a hierarchical namespace. `runtime` must outlive the store.
// Throws kConfig if there are no credentials.
std::shared_ptr<ObjectStore> OpenAzureStore(const Location& root, const StorageOptions& options,
                                            const Runtime& runtime);

}  // namespace lakefeed
