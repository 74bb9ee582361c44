#pragma once

#include <optional>
#include <string>

#include "format/batch.h"

namespace lakefeed {

// Appends one value of an array of this type. Maps become objects, and binary becomes base64.
void AppendJson(std::string& out, const Array& array, const Type& type, int64_t row);
// The same for other programs to read: NaN and the infinities are strings, and JSON columns are not.
void AppendStrictJson(std::string& out, const Array& array, const Type& type, int64_t row);

// A nested value as JSON, and any other as ScalarText. Nothing for null.
std::optional<std::string> ValueText(const Array& array, const Type& type, int64_t row);

}  // namespace lakefeed
