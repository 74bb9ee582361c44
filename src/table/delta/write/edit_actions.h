#pragma once

#include <string>

#include "table/delta/delta_log.h"
#include "table/edit.h"

namespace lakefeed::delta {

// The actions of a commit that remove files, give them new deletion vectors, and add to the change feed.
struct EditActions {
  std::string lines;  // finished actions, one on each line
  // Files that are added again with a new deletion vector, and have no row ids. If the table tracks rows, each try at
  // the commit assigns them some.
  std::vector<PendingFile> unnumbered;
};

// Turns an edit into actions, and writes its deletion vectors, which are durable on return. The files that the edit
// changes must be live in `log`.
EditActions WriteEditActions(DeltaLog log, const TableEdit& edit, bool changes_rows, const MarkerChange& marker,
                             int64_t now_ms);

}  // namespace lakefeed::delta
