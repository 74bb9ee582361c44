#pragma once

#include <optional>
#include <string>

#include "table/iceberg/commit/committer.h"

namespace lakefeed::iceberg {

// Other tables in the folder of an Iceberg table. A catalog keeps a renamed or dropped table's files where they were.

// Whether a table of any format has its metadata in a folder.
bool HoldsTable(const Location& folder, Committer& committer, FileAccess& access);

// Whether a metadata file is the first of a table that lakefeed did not get to make, as after a crash or a lost race.
bool IsOfFailedCreation(ObjectStore& store, const std::string& key, Committer& committer);

// The UUID in a metadata file. Nothing if the file is gone or cannot be read.
std::optional<std::string> TableUuidIn(ObjectStore& store, const std::string& key);

}  // namespace lakefeed::iceberg
