#pragma once

#include <vector>

#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// Adds completed instants, oldest first, to the archive of the table's own layout; those that are there already are
// left. False if another archiver got ahead: then some of them may be missing there.
[[nodiscard]] bool AddToArchive(const Timeline& timeline, const std::vector<Instant>& instants);

}  // namespace lakefeed::hudi
