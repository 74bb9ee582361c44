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
inline constexpr int64_t kCycleDays = 146'097;  // the days in 400 years, after which the calendar repeats

inline int64_t FloorDiv(int64_t value, int64_t divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }
inline int64_t FloorMod(int64_t value, int64_t divisor) { return (value % divisor + divisor) % divisor; }

struct CivilDate {
  int year;
  int month;
  int day;
};

// The date that lies `days` after 1970-01-01.
CivilDate CivilFromDays(int64_t days);
// The days from 1970-01-01 to `date`. Returns nothing if there is no such date, or its year is negative.
std::optional<int64_t> DaysFromCivil(CivilDate date);

// A date or a time as ParseIsoTime read it. `form` says whether the text had a time of day, and a zone.
struct ParsedTime {
  enum class Form : uint8_t { kDate, kLocal, kZoned };
  int64_t micros;  // since the epoch; in UTC if zoned
  Form form;
  int nanos;  // past the microsecond

  // The time in nanoseconds since the epoch. Returns nothing outside the years 1677 to 2262, which 64 bits can hold.
  std::optional<int64_t> InNanos() const;
};

// Parses ISO 8601: a date, or a date and time with up to nine fractional digits and an optional offset. Returns nothing
// for any other text.
std::optional<ParsedTime> ParseIsoTime(std::string_view text);

// Parses a time such as "22:31:08.000001" into microseconds since midnight. Returns nothing if the text has a zone or
// is finer than a microsecond.
std::optional<int64_t> ParseTimeOfDay(std::string_view text);

// Formats microseconds since midnight as "22:31:08.000001".
std::string FormatTimeOfDay(int64_t micros);
// Formats days since 1970-01-01 as "2026-01-31". A year outside 0 to 9999 gets a sign.
std::string FormatDate(int64_t days);
// Formats microseconds since the epoch as "2026-01-31T12:00:00.000000", rounded down to `digits` (0 to 6) fractional
// digits.
std::string FormatTimestamp(int64_t micros, int digits = 6, char separator = 'T');
// Formats nanoseconds since the epoch as "2026-01-31T12:00:00.000000000".
std::string FormatTimestampNs(int64_t nanos);
// Formats milliseconds since the epoch as "2026-01-31T12:00:00.000Z".
std::string FormatInstantMs(int64_t milliseconds);

}  // namespace lakefeed
