#pragma once

#include <vector>

#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// Adds completed instants to the archive, in the table's own timeline layout, and skips those that are there already.
// `instants` must be oldest first, and not empty. Returns false if another archiver got ahead; some of the instants may
// then be missing from the archive.
[[nodiscard]] bool AddToArchive(const Timeline& timeline, const std::vector<Instant>& instants);

}  // namespace lakefeed::hudi
