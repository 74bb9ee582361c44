#pragma once

#include <vector>

#include "table/delta/delta_log.h"
#include "table/leftovers.h"

// Finds the files that a vacuum may delete. Nothing here deletes them.
namespace lakefeed::delta {

// The files that the table once had, and that no version since `before_ms` needs. Lists the table's files first, and
// then loads `log` afresh, so a commit in between is seen.
std::vector<Leftover> FindExpired(DeltaLog& log, int64_t before_ms, int64_t now_ms);
// The data files and deletion vectors that nothing in the log names. Lists the table's files first, and then loads
// `log` afresh, so a commit in between is seen.
std::vector<Leftover> FindUnnamed(DeltaLog& log);

}  // namespace lakefeed::delta
