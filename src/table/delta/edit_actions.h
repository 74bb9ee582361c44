#pragma once

#include <string>

#include "table/delta/delta_log.h"
#include "table/edit.h"

namespace lakefeed::delta {

// The lines of a commit that remove files, give them new deletion vectors, and add to the change feed. The files must
// be live in `log`. The vectors are durable on return.
std::string WriteEditActions(DeltaLog log, const TableEdit& edit, bool changes_rows, const MarkerChange& marker,
                             int64_t now_ms);

}  // namespace lakefeed::delta
