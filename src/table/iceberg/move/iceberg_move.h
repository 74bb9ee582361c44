#pragma once

#include <memory>

#include "table/iceberg/commit/committer.h"
#include "table/move.h"

namespace lakefeed::iceberg {

// Moves a table with its metadata. The arguments must outlive the result.
std::unique_ptr<TableMove> NewMove(Committer& committer, FileAccess& access, const MoveTerms& terms,
                                   const Runtime& runtime);

}  // namespace lakefeed::iceberg
