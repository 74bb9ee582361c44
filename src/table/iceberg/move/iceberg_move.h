#pragma once

#include <memory>

#include "table/iceberg/commit/committer.h"
#include "table/move.h"

namespace lakefeed::iceberg {

// Starts a move of an Iceberg table with its metadata. The arguments must outlive the result. Throws kConfig for a move
// in place that the catalog cannot make.
std::unique_ptr<TableMove> NewMove(Committer& committer, FileAccess& access, const MoveTerms& terms,
                                   const Runtime& runtime);

}  // namespace lakefeed::iceberg
