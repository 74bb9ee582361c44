#pragma once

#include <memory>

#include "base/work/clock.h"
#include "storage/object_store.h"

namespace lakefeed {

// Opens a store in a folder of a POSIX file system. Objects are written under a hidden name, synced, and then renamed
// or linked; the folders that name them are synced too. `random` must outlive the store.
std::shared_ptr<ObjectStore> OpenLocalStore(const Location& root, Random& random);

// Throws kConfig unless `folder` exists and is writable, or could be created. Writes nothing.
void RequireWritableFolder(const Location& folder);

}  // namespace lakefeed
