#pragma once

#include "table/file_access.h"
#include "table/table.h"

namespace lakefeed::hudi {

// Returns the Hudi table at `address.path`, which need not exist, and is not read until Refresh. Its version() is the
// time of its newest completed write, as a number, or 0 before the first.
std::unique_ptr<Table> Open(const TableAddress& address, std::shared_ptr<FileAccess> access, const Runtime& runtime);

}  // namespace lakefeed::hudi
