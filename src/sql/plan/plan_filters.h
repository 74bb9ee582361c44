#pragma once

#include <string_view>
#include <vector>

#include "format/filter.h"

namespace lakefeed::duck {

// DuckDB's C interface hands no filters to a table function, so they are read from the optimised plan, as
// json_serialize_plan gives it. For each input of ScanFunction, the result passes every row that any scan of it
// in the plan could use. What is not understood filters nothing. Dates of instants are taken in UTC if `is_utc`.
std::vector<Filter> FiltersInPlan(std::string_view plan, const std::vector<Schema>& inputs, bool is_utc);

}  // namespace lakefeed::duck
