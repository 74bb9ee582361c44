#pragma once

#include <functional>

#include "format/types.h"
#include "table/hudi/table_config.h"

namespace lakefeed::hudi {

// What the timestamp key generator makes of a field's values, by the properties hoodie.keygen.timebased.*: text such as
// "2026/01/31". Throws kConfig for settings that we cannot follow, and the result kData for a value that is no time.
std::function<Scalar(const Scalar&)> TimePartitioner(const TableConfig& options, const Field& source);

}  // namespace lakefeed::hudi
