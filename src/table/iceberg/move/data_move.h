#pragma once

#include <memory>

#include "table/iceberg/commit/committer.h"
#include "table/move.h"

namespace lakefeed::iceberg {

// Moves only the live files, in one snapshot of the table itself. The arguments must outlive the result.
std::unique_ptr<TableMove> NewDataMove(Committer& committer, FileAccess& access, const MoveTerms& terms,
                                       const Runtime& runtime);

}  // namespace lakefeed::iceberg
