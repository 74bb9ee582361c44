#pragma once

#include <memory>

#include "table/history.h"
#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// Returns a history that follows writes in the order in which they complete, under the newest schema. Its positions are
// encoded Positions (see table/hudi_conventions.h). `timeline` must outlive the result.
std::unique_ptr<TableHistory> OpenHistory(Timeline& timeline, std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::hudi
