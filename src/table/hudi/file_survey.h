#pragma once

#include <string>

#include "table/hudi/timeline.h"
#include "table/named_file.h"

namespace lakefeed::hudi {

// Visits the committed files outside .hoodie, with the partitions' marks, and those that an active commit names and
// no clean explains the absence of. Throws ObjectChanged if the timeline is too old to tell.
void VisitDataFiles(Timeline& timeline, const NamedFileVisitor& visit);
// The same for the newest slices alone.
void VisitLiveFiles(const Timeline& timeline, const NamedFileVisitor& visit);

}  // namespace lakefeed::hudi
