#pragma once

#include <vector>

#include "table/iceberg/commit/committer.h"
#include "table/leftovers.h"

namespace lakefeed::iceberg {

// Refreshes, and plans the expiry of the snapshots from before `before_ms`, and of branches and tags that are past
// their age. Snapshots that the table's retention settings protect are kept. Throws kConfig if the table has
// gc.enabled=false. `committer` must outlive the result.
Expiry PlanSnapshotExpiry(Committer& committer, int64_t before_ms, int64_t now_ms, FileAccess& access);
// The files, of the kinds that Iceberg writes, that no snapshot names. Lists them before it refreshes, so a commit in
// between is seen. Pass `with_metadata_files` only for a table in a catalog: one without deletes its numbered metadata
// files itself, in order. Throws kConfig if the table has gc.enabled=false, or another table shares its folder.
std::vector<Leftover> FindUnnamedFiles(Committer& committer, bool with_metadata_files, FileAccess& access);

}  // namespace lakefeed::iceberg
