#pragma once

#include <cstdint>
#include <string_view>

namespace lakefeed {

inline constexpr std::string_view kVersion = "0.1.0";

// Checks the version of any stored format. Throws kConfig, with a message that starts with `what`, if `stored` is newer
// than `known`, which means that a later release wrote the data.
void RequireKnownVersion(std::string_view what, int64_t stored, int known);

}  // namespace lakefeed
