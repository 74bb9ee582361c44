#pragma once

#include <optional>

#include "format/batch.h"
#include "sql/duckdb/duckdb_api.h"

// Conversions between lakefeed's types and DuckDB's.
namespace lakefeed::duck {

// The type as SQL sees it: names are unique in any case, and there are no fixed lengths, no JSON, and no zone
// on nanoseconds, which are in UTC. Arrays need no change for it.
Type ForSql(const Type& type);
// DuckDB's type for a type that ForSql returned.
Owned<LogicalType> ToDuckDb(const Type& type);
// Exports a schema that ForSql returned through Arrow's C interface. The caller releases `out`.
void ExportSchema(const Schema& schema, ArrowSchema& out);

// The type for one of DuckDB's. Returns nothing for a type that lakefeed lacks, such as an interval.
std::optional<Type> FromDuckDb(LogicalType* type);
// Converts an array that DuckDB exported to `type`, which FromDuckDb gave for it.
Array Adopt(const Array& exported, const Type& type);

// Takes ownership of what one of DuckDB's Arrow functions returned, and throws kData if it is a failure.
void CheckConversion(ErrorData* error);

}  // namespace lakefeed::duck
