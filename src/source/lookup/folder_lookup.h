#pragma once

#include <memory>

#include "source/files/file_config.h"
#include "storage/runtime.h"

namespace lakefeed {

// Files as a lookup table: each batch gets all that are there then, decoded again only if the listing has changed.
// A cursor from when they were followed is carried on as it is.
std::unique_ptr<Source> OpenFolderLookup(FileSourceConfig config, const Runtime& runtime);

}  // namespace lakefeed
