#pragma once

#include "table/hudi/timeline.h"

// When a table can be written to without harming it, and the one thing that a writer may have to remove first.
namespace lakefeed::hudi {

// The time of one that another engine has begun, and seems to be at work on.
std::optional<std::string> FindLiveInstant(const Timeline& timeline, const std::vector<Instant>& among, int64_t now_ms);

// Throws kConfig, naming the feature, if appended files would be wrong for a table with these properties.
void RequireWritable(const TableConfig& config, Timeline& timeline);

// Where there is no table: throws kData if there are files of one. Refreshes, should another writer just have made it.
void RequireNoRemains(Timeline& timeline);

// Hudi's index of a table's files. Where there is one, its readers see only the files that it lists.
bool HasMetadataTable(const Timeline& timeline);
// Throws kConfig if there is one, unless the options allow it to be removed.
void RequireNoLastingMetadataTable(const Timeline& timeline, const TableConfig& options);
// Removes it if there is one, as Hudi does for a writer that has it switched off. Throws as the last.
void RemoveMetadataTable(const Timeline& timeline, const TableConfig& options, int64_t now_ms);

}  // namespace lakefeed::hudi
