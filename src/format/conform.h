#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/batch.h"

namespace lakefeed {

// True if a scalar column of one type can become the other whole, losing nothing or failing.
bool CanConvert(const Type& from, const Type& to);

// The nearest type for a table that lacks this one: text for a uuid or a time, microseconds for nanoseconds.
Type CommonFormOf(const Type& scalar);

struct Conformed {
  RowBatch rows;      // null if they do not fit
  std::string cause;  // why not, naming the column
};

// Rearranges rows for another schema, sharing their memory where it can. Members go where Type::Match
// sends their names. A column that `from` lacks gets its value in `fillers`, or its fallback. With `drop_others`,
// a member that has no place is left out; without it, the rows do not fit.
Conformed Conform(const RowBatch& rows, const Schema& from, const Schema& to, const std::vector<Scalar>& fillers,
                  bool drop_others);

// As Conform, leaving out what has no place, with a cast between any two scalar types: each value must then be one
// of its new type, as it would have to be in a cell of a declared column.
Conformed CastSafely(const RowBatch& rows, const Schema& from, const Schema& to);

// One scalar column as another type, for which CanConvert holds. `name` is for the cause.
Conformed ConvertColumn(const Array& values, const Type& from, const Type& to, const std::string& name);

// The same between any two scalar types, as CastSafely does it.
Conformed CastColumn(const Array& values, const Type& from, const Type& to, const std::string& name);

}  // namespace lakefeed
