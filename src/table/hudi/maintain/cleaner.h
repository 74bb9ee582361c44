#pragma once

#include <vector>

#include "table/file_access.h"
#include "table/hudi/timeline.h"
#include "table/leftovers.h"

// As Table::PlanExpiry and Table::FindOrphans. `refresh` brings the timeline up to date.
namespace lakefeed::hudi {

// Keeps what the last write before that time needs, and all from the first savepoint or other engine's pending write
// on. The arguments must outlive the result.
Expiry PlanClean(Timeline& timeline, const TableConfig& options, int64_t before_ms,
                 const std::function<void()>& refresh, FileAccess& access, const Runtime& runtime);

// Leaves the files of pending instants to their rollback.
std::vector<Leftover> FindStrayFiles(Timeline& timeline, const std::function<void()>& refresh);

}  // namespace lakefeed::hudi
