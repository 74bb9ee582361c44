#pragma once

#include "table/file_access.h"
#include "table/table.h"

namespace lakefeed::iceberg {

// Returns the Iceberg table at `address`, which need not exist, and is not read until Refresh. Its version() is its
// last sequence number or, in format version 1, the length of its snapshot log.
std::unique_ptr<Table> Open(const TableAddress& address, std::shared_ptr<FileAccess> access, const Runtime& runtime);

}  // namespace lakefeed::iceberg
