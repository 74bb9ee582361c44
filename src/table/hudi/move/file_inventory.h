#pragma once

#include <set>
#include <string>

#include "table/hudi/timeline.h"
#include "table/named_file.h"

namespace lakefeed::hudi {

// The property of a table that was moved although files of old versions were gone. It lists the instants that wrote
// those files.
inline constexpr const char* kLostHistoryKey = "lakefeed.history-lost";

// Visits the committed files outside .hoodie, and the partitions' metadata files. Also visits each missing file that an
// active commit names, unless a clean explains its absence. Returns the instants of those missing files that are not
// live. Throws ObjectChanged if an instant has left the timeline since it was listed.
std::set<std::string> VisitDataFiles(Timeline& timeline, const NamedFileVisitor& visit);
// Visits the files of the newest file slices, including any that are missing, and the partitions' metadata files.
// Throws ObjectChanged if the timeline changes in a way that leaves those in doubt.
void VisitLiveFiles(const Timeline& timeline, const NamedFileVisitor& visit);

}  // namespace lakefeed::hudi
