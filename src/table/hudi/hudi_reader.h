#pragma once

#include <memory>
#include <string_view>

#include "table/hudi/timeline.h"
#include "table/snapshot.h"

namespace lakefeed::hudi {

// The table as of an instant or a time of its timeline's clock, or as it is if `at` is empty. The five meta columns
// come first. Throws as Table::Read.
std::shared_ptr<const TableSnapshot> ReadSnapshot(Timeline timeline, std::string_view at,
                                                  std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::hudi
