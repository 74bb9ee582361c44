#pragma once

#include <string_view>

#include "base/json_fwd.h"

namespace lakefeed {

// Some SQL has a result that follows the order in which its rows reach it: last(), row_number() or a LIMIT, where it
// gives no order of its own, or rows tie in that.

// Makes the aggregates of a SELECT take their rows by `of_rows`, and its windows by `of_results`, after any order of
// their own. Both are lists of expressions; they differ where the SELECT groups.
void OrderFunctionsBy(Json& select, const Json& of_rows, const Json& of_results);

// Whether a statement's tree has a part that depends on the order of its input, and gives no order at all itself.
bool RestsOnInputOrder(const Json& tree);
// Whether a statement's tree has a part that OrderFunctionsBy, or an order of the input, could have a say in.
bool MayHaveTies(const Json& tree);
// Whether a statement that has no tree may depend on the order of its input, going by its words. It may say true
// wrongly.
bool MayRestOnInputOrder(std::string_view statement);

}  // namespace lakefeed
