#pragma once

#include <vector>

#include "table/delta/delta_log.h"
#include "table/leftovers.h"

// Both list the table's files, and then load `log` afresh.
namespace lakefeed::delta {

// The files that the table had, and that no version since then needs.
std::vector<Leftover> FindExpired(DeltaLog& log, int64_t before_ms, int64_t now_ms);
// The files that nothing in the log names.
std::vector<Leftover> FindUnnamed(DeltaLog& log);

}  // namespace lakefeed::delta
