#pragma once

#include "table/hudi/timeline.h"

// Checks whether a Hudi table can be written to without harm, and removes its metadata table where that is needed and
// allowed.
namespace lakefeed::hudi {

// The time of an instant in `among` that another engine has begun, and still seems to be working on; nothing if there
// is none.
std::optional<std::string> FindLiveInstant(const Timeline& timeline, const std::vector<Instant>& among, int64_t now_ms);

// Throws kConfig, naming the feature, if appended files would be wrong for a table with these properties.
void RequireWritable(const TableConfig& config, Timeline& timeline);

// For a folder that has no table: throws kData if it holds files of one, which would become rows of a new table.
// Refreshes the timeline before it throws, in case another writer has just created the table.
void RequireNoRemains(Timeline& timeline);

// Whether the table has a metadata table, Hudi's index of its files. Hudi's readers then see only the files that it
// lists, and lakefeed does not update it.
bool HasMetadataTable(const Timeline& timeline);
// Throws kConfig if the table has a metadata table, unless `options` allow it to be removed.
void RequireNoLastingMetadataTable(const Timeline& timeline, const TableConfig& options);
// Removes the metadata table if there is one, as Hudi does for a writer that has it switched off. Throws kConfig unless
// `options` allow that, and kUnavailable while another engine is working on an instant.
void RemoveMetadataTable(const Timeline& timeline, const TableConfig& options, int64_t now_ms);

}  // namespace lakefeed::hudi
