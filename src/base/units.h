#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lakefeed {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

inline constexpr int64_t kSecondMs = 1000;
inline constexpr int64_t kMinuteMs = 60 * kSecondMs;
inline constexpr int64_t kHourMs = 60 * kMinuteMs;
inline constexpr int64_t kDayMs = 24 * kHourMs;

// Parses a size such as "512B", "64MiB" or "1.5 GB". Returns nothing for other text, and so for a bare number other
// than 0, which hides its unit.
std::optional<int64_t> ParseByteSize(std::string_view text);
// Parses a duration such as "100ms", "10s" or "7 days". Returns nothing for other text.
std::optional<int64_t> ParseDurationMs(std::string_view text);
// Parses decimal digits with an optional minus. Returns nothing for any other text, or if the value overflows.
std::optional<int64_t> ParseInteger(std::string_view text);

std::string FormatBytes(int64_t bytes);
std::string FormatDuration(int64_t milliseconds);
// Formats a number with commas between thousands: 1234567 gives "1,234,567".
std::string FormatCount(int64_t count);
// Formats a count with its noun, in the plural if need be: "1 file", "2,000 files".
std::string CountOf(int64_t count, std::string_view noun);

}  // namespace lakefeed
