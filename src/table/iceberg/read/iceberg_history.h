#pragma once

#include <memory>

#include "table/history.h"
#include "table/iceberg/metadata.h"

namespace lakefeed::iceberg {

// Follows the main branch, under the current schema.
std::unique_ptr<TableHistory> OpenHistory(Metadata metadata, std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::iceberg
