#pragma once

#include <functional>

#include "format/types.h"
#include "table/hudi/table_config.h"

namespace lakefeed::hudi {

// Returns a function that spells a value of `source` as Hudi's timestamp key generator does, such as "2026/01/31",
// going by the properties hoodie.keygen.timebased.*. Throws kConfig for settings that lakefeed cannot follow. The
// function throws kData for a value that is not a time.
std::function<Scalar(const Scalar&)> TimePartitioner(const TableConfig& options, const Field& source);

}  // namespace lakefeed::hudi
