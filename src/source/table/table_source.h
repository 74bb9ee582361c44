#pragma once

#include <memory>

#include "source/source.h"
#include "source/table/table_config.h"
#include "storage/runtime.h"

namespace lakefeed {

// Follows a Delta, Iceberg or Hudi table. Reads nothing yet. `progress` keeps a note of commits that held no rows.
std::unique_ptr<Source> OpenTableSource(std::string name, TableSourceConfig config, const SourceUse& use,
                                        SourceMode mode, ProgressStore& progress, const Runtime& runtime);

// Whether a cursor is a position in the table that is at that address now.
bool IsCursorOf(const TableSourceConfig& config, const std::string& cursor, const Runtime& runtime);

}  // namespace lakefeed
