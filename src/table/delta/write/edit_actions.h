#pragma once

#include <string>

#include "table/delta/delta_log.h"
#include "table/edit.h"

namespace lakefeed::delta {

// The actions of a commit that remove files, give them new deletion vectors, and add to the change feed.
struct EditActions {
  std::string lines;
  // Files that are added again and have no row ids. Where rows are tracked, each try at the commit gives them some.
  std::vector<PendingFile> unnumbered;
};

// The files must be live in `log`. The vectors are durable on return.
EditActions WriteEditActions(DeltaLog log, const TableEdit& edit, bool changes_rows, const MarkerChange& marker,
                             int64_t now_ms);

}  // namespace lakefeed::delta
