#pragma once

#include <cstdint>
#include <string>

#include "base/json_fwd.h"
#include "format/column_stats.h"
#include "format/filter.h"

namespace lakefeed::delta {

// The `stats` of an `add`, for the first `columns_max` leaves of a file. A bound may be loose or absent,
// and is never wrong: other engines drop rows by it.
std::string StatsJson(const Schema& file_schema, const ColumnStats& stats, int64_t columns_max);

// What any writer's `stats` surely say of one column, under its stored name.
ValueRange RangeInStats(const Json& stats, const std::string& column, const Type& type);

}  // namespace lakefeed::delta
