#pragma once

#include <memory>

#include "source/files/file_config.h"
#include "storage/runtime.h"
#include "table/snapshot.h"

namespace lakefeed {

// Presents a file, a folder or a glob as a table, with the columns that a pipeline would infer. Parquet files of one
// schema are read where they are; others are first decoded into unnamed temporary files. Throws SchemaFailure if there
// are no columns.
std::shared_ptr<const TableSnapshot> OpenFilesAsTable(const FileSourceConfig& config, const Runtime& runtime);

}  // namespace lakefeed
