#pragma once

#include "base/json_fwd.h"
#include "table/deletes.h"
#include "table/file_access.h"

namespace lakefeed::delta {

// The rows that an action's `deletionVector` names, in the table at `root`.
RowSet ReadDeletionVector(const Json& descriptor, const Location& root, FileAccess& access);

}  // namespace lakefeed::delta
