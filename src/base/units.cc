#include "base/units.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <initializer_list>

#include "base/text.h"

namespace lakefeed {
namespace {

struct Unit {
  std::string_view name;
  int64_t factor;
};

std::optional<int64_t> ParseQuantity(std::string_view text, std::initializer_list<Unit> units) {
  text = Trim(text);
  if (text == "0") return 0;
  if (text.empty() || !IsDigit(text.front())) return std::nullopt;
  double amount = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  std::string name = FoldCase(Trim({end, text.end()}));
  if (name.size() > 2 && name.ends_with('s')) name.pop_back();
  for (const Unit& unit : units) {
    const double value = amount * static_cast<double>(unit.factor);
    if (unit.name == name && value < 0x1p62) return std::llround(value);
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> ParseByteSize(std::string_view text) {
  return ParseQuantity(text, {{"b", 1},
                              {"kb", 1'000},
                              {"mb", 1'000'000},
                              {"gb", 1'000'000'000},
                              {"tb", 1'000'000'000'000},
                              {"kib", kKiB},
                              {"mib", kMiB},
                              {"gib", kGiB},
                              {"tib", 1024 * kGiB}});
}

std::optional<int64_t> ParseDurationMs(std::string_view text) {
  return ParseQuantity(text, {{"ms", 1},
                              {"millisecond", 1},
                              {"s", kSecondMs},
                              {"second", kSecondMs},
                              {"m", kMinuteMs},
                              {"min", kMinuteMs},
                              {"minute", kMinuteMs},
                              {"h", kHourMs},
                              {"hour", kHourMs},
                              {"d", kDayMs},
                              {"day", kDayMs},
                              {"week", 7 * kDayMs}});
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::string FormatBytes(int64_t bytes) {
  for (const Unit& unit : {Unit{"TiB", 1024 * kGiB}, Unit{"GiB", kGiB}, Unit{"MiB", kMiB}, Unit{"KiB", kKiB}}) {
    if (bytes >= unit.factor) {
      return fmt::format("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(unit.factor), unit.name);
    }
  }
  return fmt::format("{} B", bytes);
}

std::string FormatDuration(int64_t milliseconds) {
  if (milliseconds < kSecondMs) return fmt::format("{} ms", milliseconds);
  if (milliseconds < kMinuteMs) return fmt::format("{:.1f} s", static_cast<double>(milliseconds) / 1000);
  if (milliseconds < kHourMs) {
    return fmt::format("{} min {} s", milliseconds / kMinuteMs, milliseconds % kMinuteMs / kSecondMs);
  }
  if (milliseconds % kDayMs == 0) return CountOf(milliseconds / kDayMs, "day");
  if (milliseconds % kHourMs == 0) return CountOf(milliseconds / kHourMs, "hour");
  return fmt::format("{} h {} min", milliseconds / kHourMs, milliseconds % kHourMs / kMinuteMs);
}

std::string FormatCount(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string CountOf(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", FormatCount(count), noun, count == 1 ? "" : "s");
}

}  // namespace lakefeed
