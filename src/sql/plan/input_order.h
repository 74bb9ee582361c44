#pragma once

#include <string_view>

#include "base/json_fwd.h"

namespace lakefeed {

// Some SQL has a result that follows the order in which its rows reach it: last(), row_number() or a LIMIT, where it
// gives no order of its own, or rows tie in that.

// Makes the aggregates of a SELECT take their rows by `of_rows`, and its windows by `of_results`, after any order of
// their own. Both are lists of expressions; they differ where the SELECT groups.
void OrderFunctionsBy(Json& select, const Json& of_rows, const Json& of_results);

// Whether a tree has such a part that gives no order at all.
bool RestsOnInputOrder(const Json& tree);
// The same for a statement that has no tree, by its words. It may say so wrongly.
bool MayRestOnInputOrder(std::string_view statement);

}  // namespace lakefeed
