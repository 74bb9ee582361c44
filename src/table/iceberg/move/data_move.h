#pragma once

#include <memory>

#include "table/iceberg/commit/committer.h"
#include "table/move.h"

namespace lakefeed::iceberg {

// Starts a move of only the live data and delete files, which commits one snapshot to the table itself. The arguments
// must outlive the result.
std::unique_ptr<TableMove> NewDataMove(Committer& committer, FileAccess& access, const MoveTerms& terms,
                                       const Runtime& runtime);

}  // namespace lakefeed::iceberg
