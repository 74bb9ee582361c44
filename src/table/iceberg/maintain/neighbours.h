#pragma once

#include <optional>
#include <string>

#include "table/iceberg/commit/committer.h"

namespace lakefeed::iceberg {

// Detects other tables in an Iceberg table's folder. A catalog leaves the files of a renamed or dropped table where
// they were.

// Whether a table of any format has its metadata in `folder`. What a failed creation has left does not count.
bool HoldsTable(const Location& folder, Committer& committer, FileAccess& access);

// Whether a metadata file is the first of a table that lakefeed began to create and no catalog entry points at, as
// after a crash or a lost race.
bool IsOfFailedCreation(ObjectStore& store, const std::string& key, Committer& committer);

// The table UUID in a metadata file. Nothing if the file is gone or damaged.
std::optional<std::string> TableUuidIn(ObjectStore& store, const std::string& key);

}  // namespace lakefeed::iceberg
