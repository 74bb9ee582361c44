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

// "512B", "64MiB", "1.5 GB". A bare number other than 0 hides its unit and is refused.
std::optional<int64_t> ParseByteSize(std::string_view text);
// "100ms", "10s", "7 days".
std::optional<int64_t> ParseDurationMs(std::string_view text);
// Decimal digits with an optional minus, and nothing else.
std::optional<int64_t> ParseInteger(std::string_view text);

std::string FormatBytes(int64_t bytes);
std::string FormatDuration(int64_t milliseconds);
// 1234567 gives "1,234,567".
std::string FormatCount(int64_t count);
// "1 file", "2,000 files".
std::string CountOf(int64_t count, std::string_view noun);

}  // namespace lakefeed
