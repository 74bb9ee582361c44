#pragma once

#include <map>
#include <string>

#include "format/batch.h"
#include "table/table.h"

namespace lakefeed {

// The indexes of the rows that break a constraint of the layout, each with the reason. `rows` must have the layout's
// columns.
std::map<int64_t, std::string> FindViolations(const RowBatch& rows, const WriteLayout& layout);

}  // namespace lakefeed
