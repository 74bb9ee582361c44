#pragma once

#include <map>
#include <string>

#include "table/delta/delta_log.h"

namespace lakefeed::delta {

inline constexpr std::string_view kMappingModeProperty = "delta.columnMapping.mode";

// Whether the protocol lists the feature, or implies it by an older version number.
bool Supports(const Snapshot& snapshot, std::string_view feature);
bool MapsColumns(const Snapshot& snapshot);
// The same by the reader's half of the protocol.
bool ReadersMapColumns(const Snapshot& snapshot);

// The columns in which a rewritten file keeps its rows' ids and commit versions, under ids that no table gives. Empty
// unless the table tracks rows.
std::vector<Field> RowTrackingColumns(const Snapshot& snapshot);

// Throws kConfig, naming it, if the protocol asks a reader for what we cannot do.
void RequireReadable(const Snapshot& snapshot, std::string_view table);
// The same for what the protocol asks of a writer, and then also for what the properties ask.
void RequireKnownFeatures(const Snapshot& snapshot, std::string_view table);
void RequireWritable(const Snapshot& snapshot, std::string_view table);

// The lowest protocol that a new table needs. Throws kConfig for a `delta.` property that we cannot honour.
Json NewProtocol(const std::map<std::string, std::string>& properties, bool has_generated_columns,
                 bool has_local_timestamps);

}  // namespace lakefeed::delta
