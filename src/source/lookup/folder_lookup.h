#pragma once

#include <memory>

#include "source/files/file_config.h"
#include "storage/runtime.h"

namespace lakefeed {

// Makes a source that offers files as a lookup table. Each batch gets all the files that exist then; they are decoded
// again only if the listing has changed. A cursor stored while the source still followed the files is kept unchanged.
std::unique_ptr<Source> OpenFolderLookup(FileSourceConfig config, const Runtime& runtime);

}  // namespace lakefeed
