#pragma once

#include <cstdint>
#include <string>

#include "format/column_stats.h"

namespace lakefeed::delta {

// The `stats` of an `add`, for the first `columns_max` leaves of a file. A bound may be loose or absent,
// and is never wrong: other engines drop rows by it.
std::string StatsJson(const Schema& file_schema, const ColumnStats& stats, int64_t columns_max);

}  // namespace lakefeed::delta
