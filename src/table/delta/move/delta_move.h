#pragma once

#include <memory>

#include "table/delta/delta_log.h"
#include "table/move.h"

namespace lakefeed::delta {

// Starts the move of a Delta table. `log` must be the one that the table's Refresh updates. The arguments must outlive
// the result. Throws kConfig if lakefeed cannot read the table, or the terms are only for Iceberg.
std::unique_ptr<TableMove> NewMove(const DeltaLog& log, FileAccess& access, const MoveTerms& terms);

}  // namespace lakefeed::delta
