#pragma once

#include <memory>

#include "table/history.h"
#include "table/iceberg/metadata.h"

namespace lakefeed::iceberg {

// Returns the history of the table's main branch. All its rows are read under the current schema.
std::unique_ptr<TableHistory> OpenHistory(Metadata metadata, std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::iceberg
