#pragma once

#include "table/file_access.h"
#include "table/table.h"

namespace lakefeed::hudi {

// Reads nothing yet. Its version is the time of its newest completed instant, or 0 before the first.
std::unique_ptr<Table> Open(const TableAddress& address, std::shared_ptr<FileAccess> access, const Runtime& runtime);

}  // namespace lakefeed::hudi
