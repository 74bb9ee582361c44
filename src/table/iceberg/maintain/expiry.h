#pragma once

#include <vector>

#include "table/iceberg/commit/committer.h"
#include "table/leftovers.h"

namespace lakefeed::iceberg {

// Both as Table's. The arguments must outlive the result.
Expiry PlanSnapshotExpiry(Committer& committer, int64_t before_ms, int64_t now_ms, FileAccess& access);
// A table without a catalog trims its numbered metadata files itself, in order.
std::vector<Leftover> FindUnnamedFiles(Committer& committer, bool with_metadata_files, FileAccess& access);

}  // namespace lakefeed::iceberg
