#pragma once

#include <memory>

#include "table/delta/delta_log.h"
#include "table/move.h"

namespace lakefeed::delta {

// `log` is the one that the table refreshes. The arguments must outlive the result.
std::unique_ptr<TableMove> NewMove(const DeltaLog& log, FileAccess& access, const MoveTerms& terms);

}  // namespace lakefeed::delta
