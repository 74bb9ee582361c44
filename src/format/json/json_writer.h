#pragma once

#include <optional>
#include <string>

#include "format/batch.h"

namespace lakefeed {

// Appends one value of an array of this type as JSON. Maps become objects, and binary becomes Base64. NaN and the
// infinities are written bare, which strict JSON forbids, and a JSON column becomes a string.
void AppendJson(std::string& out, const Array& array, const Type& type, int64_t row);
// Appends one value as JSON that other programs can read. NaN and the infinities become strings, and a JSON column is
// embedded as JSON. Maps become objects, and binary becomes Base64.
void AppendStrictJson(std::string& out, const Array& array, const Type& type, int64_t row);

// One value as text: strict JSON if it is nested, and otherwise what ScalarText gives. Returns nothing for null.
std::optional<std::string> ValueText(const Array& array, const Type& type, int64_t row);

}  // namespace lakefeed
