#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "table/table.h"

// Where a format wants a UUID in a file's name, ours spell a hash of the writer, its marker and a serial number.
namespace lakefeed {

// 16 bytes.
std::string MarkerUuid(const MarkerChange& marker, int serial);
// For text that starts with such a UUID of this writer.
std::optional<int64_t> MarkerInUuid(const std::string& writer, std::string_view text);

}  // namespace lakefeed
