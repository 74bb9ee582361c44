#pragma once

#include "table/file_access.h"
#include "table/table.h"

namespace lakefeed::delta {

// Returns the Delta table at `address.path`, which need not exist, and is not read until Refresh. A writer's marker is
// the version of its `txn` action.
std::unique_ptr<Table> Open(const TableAddress& address, std::shared_ptr<FileAccess> access, const Runtime& runtime);

}  // namespace lakefeed::delta
