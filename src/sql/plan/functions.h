#pragma once

#include <string_view>

namespace lakefeed {

// What kind each of DuckDB's own functions is, by its name in lower case. Asking DuckDB takes longer than a small
// batch, so the names are listed here, and a test holds the lists equal to its catalog.

bool IsAggregateFunction(std::string_view name);
// Whether it is a macro that calls an aggregate.
bool HidesAggregate(std::string_view name);
// Whether its result does not follow from its arguments, as that of now() or random() does not.
bool IsVolatileFunction(std::string_view name);
// Whether a word reads the clock without being called, as current_date does.
bool IsClockWord(std::string_view word);
// Whether it makes several rows of one, in a SELECT list.
bool IsUnnestFunction(std::string_view name);
// Whether an arrow among its arguments is a lambda, and not JSON's operator.
bool TakesLambda(std::string_view name);
// Whether its result for a struct changes when that gains a member which is null, as its text or its hash does.
bool ShowsMembers(std::string_view name);
// Whether it is a table function whose rows follow from its arguments, and not from files or the database.
bool IsPureTableFunction(std::string_view name);

}  // namespace lakefeed
