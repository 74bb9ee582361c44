#pragma once

#include <memory>

#include "table/iceberg/commit/catalog.h"
#include "table/move.h"

namespace lakefeed::iceberg {

// Moves a table with its metadata. The arguments must outlive the result.
std::unique_ptr<TableMove> NewMove(Catalog& catalog, FileAccess& access, const MoveTerms& terms,
                                   const Runtime& runtime);

}  // namespace lakefeed::iceberg
