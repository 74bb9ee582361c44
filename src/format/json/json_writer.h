#pragma once

#include <string>

#include "format/batch.h"

namespace lakefeed {

// Appends one value of an array of this type. Maps become objects, and binary becomes base64.
void AppendJson(std::string& out, const Array& array, const Type& type, int64_t row);

}  // namespace lakefeed
