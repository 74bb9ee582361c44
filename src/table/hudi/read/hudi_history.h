#pragma once

#include <memory>

#include "table/history.h"
#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// Follows writes as they complete, under the newest schema. Positions are those of position.h. `timeline` must
// outlive it.
std::unique_ptr<TableHistory> OpenHistory(Timeline& timeline, std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::hudi
