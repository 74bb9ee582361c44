#pragma once

#include <set>
#include <string>

#include "table/hudi/timeline.h"
#include "table/named_file.h"

namespace lakefeed::hudi {

// The property of a table that was moved although old files were gone. It lists the instants that wrote those.
inline constexpr const char* kLostHistoryKey = "lakefeed.history-lost";

// Visits the committed files outside .hoodie, with the partitions' marks, and those that an active commit names and
// no clean explains the absence of. Gives the instants of those that are not live. Throws ObjectChanged if the timeline
// is too old to tell.
std::set<std::string> VisitDataFiles(Timeline& timeline, const NamedFileVisitor& visit);
// The same for the newest slices alone.
void VisitLiveFiles(const Timeline& timeline, const NamedFileVisitor& visit);

}  // namespace lakefeed::hudi
