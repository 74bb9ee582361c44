#include "base/calendar.h"

#include <fmt/format.h>

#include <chrono>

#include "base/text.h"

namespace lakefeed {
namespace {

// The number that two digits spell, or a negative one.
int TwoDigits(const char* at) { return IsDigit(at[0]) && IsDigit(at[1]) ? (at[0] - '0') * 10 + (at[1] - '0') : -10000; }

// Seconds east of UTC.
std::optional<int> ParseOffset(std::string_view text) {
  if (text == "Z" || text == "z") return 0;
  if (text.starts_with(' ')) text.remove_prefix(1);
  if (text == "UTC") return 0;
  if (text.size() < 3 || (text[0] != '+' && text[0] != '-')) return std::nullopt;
  const int hours = TwoDigits(&text[1]);
  int minutes = 0;
  if (text.size() == 5 || (text.size() == 6 && text[3] == ':')) {
    minutes = TwoDigits(&text[text.size() - 2]);
  } else if (text.size() != 3) {
    return std::nullopt;
  }
  if (hours < 0 || hours > 23 || minutes < 0 || minutes > 59) return std::nullopt;
  return (text[0] == '-' ? -60 : 60) * (hours * 60 + minutes);
}

}  // namespace

CivilDate CivilFromDays(int64_t days) {
  // The calendar repeats every 400 years, which keeps any date within std::chrono's range.
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(FloorMod(days, kCycleDays)))};
  return {.year = static_cast<int>(date.year()) + static_cast<int>(400 * FloorDiv(days, kCycleDays)),
          .month = static_cast<int>(static_cast<unsigned>(date.month())),
          .day = static_cast<int>(static_cast<unsigned>(date.day()))};
}

std::optional<int64_t> DaysFromCivil(CivilDate date) {
  if (date.year < 0 || date.month < 1 || date.day < 1) return std::nullopt;
  const auto civil = std::chrono::year(date.year) / date.month / date.day;
  if (!civil.ok()) return std::nullopt;
  return std::chrono::sys_days(civil).time_since_epoch().count();
}

[[gnu::flatten]] std::optional<ParsedTime> ParseIsoTime(std::string_view text) {
  if (text.size() < 10 || text[4] != '-' || text[7] != '-') return std::nullopt;
  const char* const at = text.data();
  const auto days = DaysFromCivil({TwoDigits(at) * 100 + TwoDigits(at + 2), TwoDigits(at + 5), TwoDigits(at + 8)});
  if (!days) return std::nullopt;
  ParsedTime time{.micros = *days * kDayUs, .form = ParsedTime::Form::kDate, .nanos = 0};
  if (text.size() == 10) return time;

  if (text.size() < 16 || (at[10] != 'T' && at[10] != ' ' && at[10] != 't') || at[13] != ':') return std::nullopt;
  const int hour = TwoDigits(at + 11);
  const int minute = TwoDigits(at + 14);
  int second = 0;
  size_t next = 16;
  if (text.size() >= 19 && at[16] == ':') {
    second = TwoDigits(at + 17);
    next = 19;
    if (text.size() > 20 && (at[19] == '.' || at[19] == ',')) {
      static constexpr int kLastPlaceNs[] = {100'000'000, 10'000'000, 1'000'000, 100'000, 10'000, 1'000, 100, 10, 1};
      int fraction = 0;
      for (next = 20; next < text.size() && next < 29 && IsDigit(at[next]); ++next)
        fraction = fraction * 10 + (at[next] - '0');
      if (next == 20) return std::nullopt;
      time.micros += fraction * kLastPlaceNs[next - 21] / 1000;
      time.nanos = fraction * kLastPlaceNs[next - 21] % 1000;
    }
  }
  if (hour < 0 || hour > 23 || minute < 0 || minute > 59 || second < 0 || second > 59) return std::nullopt;
  time.micros += ((hour * 60 + minute) * 60 + second) * kSecondUs;
  time.form = ParsedTime::Form::kLocal;
  if (next == text.size()) return time;

  const auto offset = ParseOffset(text.substr(next));
  if (!offset) return std::nullopt;
  time.micros -= *offset * kSecondUs;
  time.form = ParsedTime::Form::kZoned;
  return time;
}

std::optional<int64_t> ParsedTime::InNanos() const {
  const __int128 wide = __int128{micros} * 1000 + nanos;
  return wide < INT64_MIN || wide > INT64_MAX ? std::nullopt : std::optional(static_cast<int64_t>(wide));
}

std::optional<int64_t> ParseTimeOfDay(std::string_view text) {
  const auto time = ParseIsoTime(fmt::format("1970-01-01T{}", text));
  if (!time || time->form != ParsedTime::Form::kLocal || time->nanos != 0) return std::nullopt;
  return time->micros;
}

std::string FormatTimeOfDay(int64_t micros) {
  const int64_t seconds = micros / kSecondUs;
  return fmt::format("{:02}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60, micros % kSecondUs);
}

std::string FormatDate(int64_t days) {
  const CivilDate date = CivilFromDays(days);
  const std::string_view sign = date.year < 0 ? "-" : (date.year > 9999 ? "+" : "");
  return fmt::format("{}{:04}-{:02}-{:02}", sign, std::abs(date.year), date.month, date.day);
}

std::string FormatTimestamp(int64_t micros, int digits, char separator) {
  std::string text = FormatDate(FloorDiv(micros, kDayUs)) + separator + FormatTimeOfDay(FloorMod(micros, kDayUs));
  text.resize(text.size() - (digits == 0 ? 7 : 6 - digits));
  return text;
}

std::string FormatTimestampNs(int64_t nanos) {
  return fmt::format("{}{:03}", FormatTimestamp(FloorDiv(nanos, 1000)), FloorMod(nanos, 1000));
}

std::string FormatInstantMs(int64_t milliseconds) { return FormatTimestamp(milliseconds * 1000, 3) + "Z"; }

}  // namespace lakefeed
