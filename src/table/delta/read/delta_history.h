#pragma once

#include <memory>

#include "table/delta/delta_log.h"
#include "table/history.h"

namespace lakefeed::delta {

// Returns the history of a Delta table. `log` must outlive the result. A CommitRun ends before a commit that changes
// the table's metadata, such as its columns or partitions.
std::unique_ptr<TableHistory> OpenHistory(const DeltaLog& log, std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::delta
