#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Dates and times in the proleptic Gregorian calendar. Nothing here depends on the machine's zone.
namespace lakefeed {

inline constexpr int64_t kSecondUs = 1'000'000;
inline constexpr int64_t kHourUs = 3600 * kSecondUs;
inline constexpr int64_t kDayUs = 24 * kHourUs;
inline constexpr int64_t kCycleDays = 146'097;  // in 400 years

inline int64_t FloorDiv(int64_t value, int64_t divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }
inline int64_t FloorMod(int64_t value, int64_t divisor) { return (value % divisor + divisor) % divisor; }

struct CivilDate {
  int year;
  int month;
  int day;
};

CivilDate CivilFromDays(int64_t days);
// Days since 1970-01-01, if there is such a date.
std::optional<int64_t> DaysFromCivil(CivilDate date);

struct ParsedTime {
  enum class Form : uint8_t { kDate, kLocal, kZoned };
  int64_t micros;  // since the epoch; in UTC if zoned
  Form form;
  int nanos;  // past the microsecond

  // Nothing outside the years 1677 to 2262.
  std::optional<int64_t> InNanos() const;
};

// ISO 8601: a date, or a date and time with up to nine fractional digits and an optional offset.
std::optional<ParsedTime> ParseIsoTime(std::string_view text);

// "22:31:08.000001", as microseconds since midnight.
std::optional<int64_t> ParseTimeOfDay(std::string_view text);

std::string FormatTimeOfDay(int64_t micros);
std::string FormatDate(int64_t days);
// "2026-01-31T12:00:00.000000", with 0 to 6 fractional digits, rounded down.
std::string FormatTimestamp(int64_t micros, int digits = 6, char separator = 'T');
std::string FormatTimestampNs(int64_t nanos);
// "2026-01-31T12:00:00.000Z".
std::string FormatInstantMs(int64_t milliseconds);

}  // namespace lakefeed
