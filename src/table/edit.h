#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "table/snapshot.h"
#include "table/table.h"

namespace lakefeed {

// What becomes of one live file.
struct FileChange {
  DataFile file;
  // All its rows that are deleted from now on; `file.rows` is then exact. Without it, the file leaves the table.
  std::optional<RowSet> deleted = {};
  int64_t rows_dropped = 0;  // by an upsert
};

// What a commit does beside adding files.
struct TableEdit {
  std::vector<FileChange> changes;
  std::vector<PendingFile> feed;
  // Asked before the commit, whenever others have committed since it was planned or last asked. It may Read the table.
  // Unset if no other commit can matter.
  std::function<bool()> still_holds;
};

}  // namespace lakefeed
