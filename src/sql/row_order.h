#pragma once

#include <functional>

#include "sql/sql_engine.h"

namespace lakefeed {

// On one thread DuckDB keeps the order of rows, except through joins, windows and subqueries in expressions. This makes
// each SELECT of a tree that has those, and neither groups nor orders, number the rows of one table and sort by that.
// The table is the first of those that `rank` puts highest above 0. False if nothing was changed. The result may fail
// to bind where the original does not.
bool KeepRowOrder(Json& tree, const std::function<int(const Json& table)>& rank, SqlEngine& engine);

}  // namespace lakefeed
