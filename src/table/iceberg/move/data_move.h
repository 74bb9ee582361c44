#pragma once

#include <memory>

#include "table/iceberg/commit/catalog.h"
#include "table/move.h"

namespace lakefeed::iceberg {

// Moves only the live files, in one snapshot of the table itself. The arguments must outlive the result.
std::unique_ptr<TableMove> NewDataMove(Catalog& catalog, FileAccess& access, const MoveTerms& terms,
                                       const Runtime& runtime);

}  // namespace lakefeed::iceberg
