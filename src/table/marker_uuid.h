#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "table/table.h"

// Where a format wants a UUID in a file's name, lakefeed makes one from a hash of the writer's name, its marker and a
// serial number. The name then tells which commit the file was written for.
namespace lakefeed {

// The 16 bytes of the UUID for the file numbered `serial` of the commit that will store `marker.next`.
std::string MarkerUuid(const MarkerChange& marker, int serial);
// The marker in `text`, if `text` starts with a UUID that MarkerUuid made for `writer`.
std::optional<int64_t> MarkerInUuid(const std::string& writer, std::string_view text);

}  // namespace lakefeed
