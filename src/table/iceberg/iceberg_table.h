#pragma once

#include "table/file_access.h"
#include "table/table.h"

namespace lakefeed::iceberg {

// A table's version is its last sequence number; in format version 1, the length of its snapshot log.
std::unique_ptr<Table> Open(const TableAddress& address, std::shared_ptr<FileAccess> access, const Runtime& runtime);

}  // namespace lakefeed::iceberg
