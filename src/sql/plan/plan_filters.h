#pragma once

#include <string_view>
#include <vector>

#include "format/filter.h"

namespace lakefeed::duck {

// Returns a filter for each input of ScanFunction, which passes every row that any scan of that input could use.
// DuckDB's C interface hands no filters to a table function, so they are read from the optimised `plan`, as
// json_serialize_plan gives it. A condition that is not understood filters nothing, and a condition on the date of a
// timestamp is used only if `is_utc`.
std::vector<Filter> FiltersInPlan(std::string_view plan, const std::vector<Schema>& inputs, bool is_utc);

}  // namespace lakefeed::duck
