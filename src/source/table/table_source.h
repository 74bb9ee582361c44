#pragma once

#include <memory>

#include "source/source.h"
#include "source/table/table_config.h"
#include "storage/runtime.h"

namespace lakefeed {

inline constexpr const char* kTableKindName = "table";

// Follows a Delta, Iceberg or Hudi table. Reads nothing yet. `progress` keeps a record of commits that held no rows.
std::unique_ptr<Source> OpenTableSource(std::string name, TableSourceConfig config, const SourceUse& use,
                                        SourceMode mode, ProgressStore& progress, const Runtime& runtime);

}  // namespace lakefeed
