#pragma once

#include <string>

#include "format/types.h"

namespace lakefeed {

// Formats a value that is not null as Java prints it after reading it from Avro: "1.0E10", "1E-7", a date in ISO 8601,
// and a timestamp or time as its count of microseconds. Bytes stay as they are.
std::string JavaText(const Scalar& value, const Type& type);

}  // namespace lakefeed
