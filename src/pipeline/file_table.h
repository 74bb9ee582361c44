#pragma once

#include <memory>

#include "storage/runtime.h"
#include "table/snapshot.h"

namespace lakefeed {

// A file, a folder or a glob as a table, with the columns that a pipeline would infer. Parquet files of one
// schema are read where they are; others are first decoded into temporary files that have no name.
std::shared_ptr<const TableSnapshot> OpenFilesAsTable(const Location& path, const StorageOptions& storage,
                                                      const Runtime& runtime);

}  // namespace lakefeed
