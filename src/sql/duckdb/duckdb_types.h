#pragma once

#include <optional>

#include "format/batch.h"
#include "sql/duckdb/duckdb_api.h"

// Between our types and DuckDB's.
namespace lakefeed::duck {

// The type as SQL sees it: names are unique in any case, and there are no fixed lengths, no JSON, and no zone
// on nanoseconds, which are in UTC. Arrays need no change for it.
Type ForSql(const Type& type);
// These two take a type that ForSql gave.
Owned<LogicalType> ToDuckDb(const Type& type);
void ExportSchema(const Schema& schema, ArrowSchema& out);

// Nothing for a type that we lack, such as an interval.
std::optional<Type> FromDuckDb(LogicalType* type);
// An array that DuckDB exported, as the type that FromDuckDb gave for it.
Array Adopt(const Array& exported, const Type& type);

// Throws kData if one of DuckDB's Arrow functions failed.
void CheckConversion(ErrorData* error);

}  // namespace lakefeed::duck
