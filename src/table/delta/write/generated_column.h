#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "table/partition.h"

// The Spark SQL expressions that we can compute: parts of a date or time, and a struct's member.
namespace lakefeed::delta {

std::string GenerationExpression(Transform transform, const Schema& schema, const std::vector<size_t>& source);

// Nothing if it is any other expression, or does not give the column's type.
std::optional<DerivedColumn> ParseGenerationExpression(std::string_view expression, const Schema& schema,
                                                       size_t column);

}  // namespace lakefeed::delta
