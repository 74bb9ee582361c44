#pragma once

#include <memory>

#include "table/delta/delta_log.h"
#include "table/history.h"

namespace lakefeed::delta {

// `log` must outlive it. A run ends before a commit that changes the columns or the partitions.
std::unique_ptr<TableHistory> OpenHistory(const DeltaLog& log, std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::delta
