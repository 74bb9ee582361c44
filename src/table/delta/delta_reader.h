#pragma once

#include <memory>

#include "table/delta/delta_log.h"
#include "table/snapshot.h"

namespace lakefeed::delta {

// The version that `log` has just loaded. Throws kConfig, naming it, for a feature that we cannot read.
std::shared_ptr<const TableSnapshot> ReadSnapshot(const DeltaLog& log, const std::shared_ptr<FileAccess>& access);

}  // namespace lakefeed::delta
