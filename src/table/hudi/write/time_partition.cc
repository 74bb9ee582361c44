#include "table/hudi/write/time_partition.h"

#include <algorithm>
#include <array>

#include "base/calendar.h"
#include "base/text.h"
#include "base/units.h"
#include "table/hudi/time_zone.h"

namespace lakefeed::hudi {
namespace {

// The letters of Joda's patterns that we know: the first seven in the order of a time's parts.
constexpr std::string_view kLetters = "yMdHmsShZ";
using Parts = std::array<int64_t, 7>;

struct Token {
  char letter = 0;  // 0 for text
  size_t count = 0;
  std::string text = {};
};
using Pattern = std::vector<Token>;

struct ZonedTime {
  int64_t utc_ms;
  TimeZone zone;
};

Pattern ParsePattern(std::string_view text) {
  Pattern pattern;
  bool is_quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at] == 'Y' && !is_quoted ? 'y' : text[at];
    if (c == '\'' && !text.substr(at).starts_with("''")) {
      is_quoted = !is_quoted;
    } else if (is_quoted || !IsLetter(c)) {
      pattern.push_back({.text = std::string(1, c)});
      at += c == '\'' ? 1 : 0;
    } else if (!pattern.empty() && pattern.back().letter == c) {
      ++pattern.back().count;
    } else {
      pattern.push_back({c, 1});
    }
  }
  for (const Token& token : pattern) {
    if (token.letter == 0 ||
        (kLetters.contains(token.letter) && token.count <= (token.letter == 'y' || token.letter == 'S' ? 9 : 2) &&
         (token.letter != 'y' || token.count != 2)))
      continue;
    throw Error(
        ErrorKind::kConfig,
        "cannot write to the table: lakefeed cannot follow the '{}' in its timestamp key generator's format '{}'",
        std::string(token.count, token.letter), Excerpt(text));
  }
  return pattern;
}

std::string Format(const Pattern& pattern, int64_t utc_ms, const TimeZone& zone) {
  const int64_t local_ms = zone.ToLocal(utc_ms);
  const CivilDate date = CivilFromDays(FloorDiv(local_ms, kDayMs));
  const int64_t in_day = FloorMod(local_ms, kDayMs);
  const Parts parts = {
      date.year,         date.month, date.day, in_day / kHourMs, in_day / kMinuteMs % 60, in_day / kSecondMs % 60,
      in_day % kSecondMs};
  const int64_t offset = (local_ms - utc_ms) / kMinuteMs;
  std::string text;
  for (const Token& token : pattern) {
    switch (token.letter) {
      case 0: text += token.text; break;
      case 'S': text += fmt::format("{:03}000000", parts[6]).substr(0, token.count); break;
      case 'h': text += fmt::format("{:0{}}", (parts[3] + 11) % 12 + 1, token.count); break;
      case 'Z':
        text += fmt::format("{}{:02}{}{:02}", offset < 0 ? '-' : '+', std::abs(offset) / 60, token.count > 1 ? ":" : "",
                            std::abs(offset) % 60);
        break;
      default: text += fmt::format("{:0{}}", parts[kLetters.find(token.letter)], token.count);
    }
  }
  return text;
}

std::string_view TakeDigits(std::string_view& text, size_t count_max) {
  const size_t count = std::min<size_t>(std::ranges::find_if_not(text, IsDigit) - text.begin(), count_max);
  return std::exchange(text, text.substr(count)).substr(0, count);
}

std::optional<int64_t> TakeOffset(std::string_view& text) {
  const char sign = text.empty() ? '\0' : std::exchange(text, text.substr(1)).front();
  if (sign == 'Z') return 0;
  const auto hours = ParseInteger(TakeDigits(text, 2));
  if (text.starts_with(':')) text.remove_prefix(1);
  if (!hours || (sign != '+' && sign != '-')) return std::nullopt;
  return (sign == '-' ? -1 : 1) * (*hours * kHourMs + ParseInteger(TakeDigits(text, 2)).value_or(0) * kMinuteMs);
}

// `zone` is for a time without an offset.
std::optional<ZonedTime> Parse(const Pattern& pattern, std::string_view text, TimeZone zone) {
  Parts parts = {1970, 1, 1};
  for (const Token& token : pattern) {
    if (token.letter == 0) {
      if (!text.starts_with(token.text)) return std::nullopt;
      text.remove_prefix(token.text.size());
    } else if (token.letter == 'Z') {
      const auto offset = TakeOffset(text);
      if (!offset) return std::nullopt;
      zone = TimeZone::AtOffset(*offset);
    } else {
      const std::string digits(TakeDigits(text, token.letter == 'S' ? token.count : (token.letter == 'y' ? 4 : 2)));
      if (digits.empty()) return std::nullopt;
      const int64_t number = std::stoll(token.letter == 'S' ? (digits + "00").substr(0, 3) : digits);
      if (token.letter == 'h' && (number < 1 || number > 12)) return std::nullopt;
      token.letter == 'h' ? parts[3] = number % 12 : parts[kLetters.find(token.letter)] = number;
    }
  }
  const auto days = DaysFromCivil({static_cast<int>(parts[0]), static_cast<int>(parts[1]), static_cast<int>(parts[2])});
  if (!text.empty() || !days || parts[3] > 23 || parts[4] > 59 || parts[5] > 59) return std::nullopt;
  return ZonedTime{
      zone.ToUtc(*days * kDayMs + parts[3] * kHourMs + parts[4] * kMinuteMs + parts[5] * kSecondMs + parts[6]), zone};
}

// In nanoseconds; 0 where values are not counts.
int64_t UnitOf(const std::string& kind, const std::string& scalar_unit) {
  static constexpr std::pair<std::string_view, int64_t> kUnits[] = {{"nanoseconds", 1},
                                                                    {"microseconds", 1000},
                                                                    {"epochmicroseconds", 1000},
                                                                    {"milliseconds", 1'000'000},
                                                                    {"epochmilliseconds", 1'000'000},
                                                                    {"seconds", 1000 * kSecondUs},
                                                                    {"unix_timestamp", 1000 * kSecondUs},
                                                                    {"minutes", 60'000 * kSecondUs},
                                                                    {"hours", 1000 * kHourUs},
                                                                    {"days", 1000 * kDayUs}};
  for (const auto& [name, nanos] : kUnits) {
    if (name == FoldCase(kind == "SCALAR" ? scalar_unit : kind)) return nanos;
  }
  return 0;
}

}  // namespace

std::function<Scalar(const Scalar&)> TimePartitioner(const TableConfig& options, const Field& source) {
  const auto setting = [&](const std::string& name, std::string_view fallback = "") {
    return options.Text("hoodie.keygen.timebased." + name,
                        options.Text("hoodie.deltastreamer.keygen.timebased." + name, fallback));
  };
  const std::string kind = setting("timestamp.type");
  const Pattern output = ParsePattern(setting("output.dateformat"));
  const int64_t unit = UnitOf(kind, setting("timestamp.scalar.time.unit", "seconds"));
  std::vector<Pattern> inputs;
  const std::string formats = setting("input.dateformat");
  for (const std::string_view format : SplitText(formats, ',')) {
    if (!Trim(format).empty() && source.type.is_text()) inputs.push_back(ParsePattern(Trim(format)));
  }
  const bool is_count = source.type.is_integer() || source.type.kind == TypeKind::kDate || source.type.is_timestamp();
  if (output.empty() || (unit == 0 ? inputs.empty() : !is_count && !source.type.is_text())) {
    throw Error(
        ErrorKind::kConfig,
        "cannot write to the table: its timestamp key generator has no settings that suit '{}', which is {}; set "
        "hoodie.keygen.timebased.timestamp.type, .input.dateformat and .output.dateformat in `properties` as its other "
        "writers have them",
        source.name, source.type.ToString());
  }
  const std::string input_name = setting("timezone", setting("input.timezone"));
  const std::string output_name = setting("timezone", setting("output.timezone"));
  return [=, name = source.name, input_zone = TimeZone::Named(input_name),
          output_zone = TimeZone::Named(output_name)](const Scalar& value) -> Scalar {
    // Hudi puts rows without a value at the start of 1970.
    if (unit != 0) {
      // Spark's UPDATE can turn such a column into text.
      const auto* const digits = std::get_if<std::string>(&value);
      const Int128 count =
          digits != nullptr ? ParseInteger(*digits).value_or(INT64_MAX) : (IsNull(value) ? 1 : std::get<Int128>(value));
      const Int128 milliseconds = count * unit / 1'000'000;
      if (milliseconds > -719'162 * kDayMs && milliseconds < 2'932'896 * kDayMs)
        return Format(output, static_cast<int64_t>(milliseconds), output_zone);
      throw Error(ErrorKind::kData,
                  "the partition column '{}' holds no time of the years 1 to 9999, taken as {}; mend the input", name,
                  kind);
    }
    const std::string text =
        IsNull(value)
            ? Format(inputs[0], 1,
                     TimeZone::Named(input_name.empty() ? (output_name.empty() ? "UTC" : output_name) : input_name))
            : std::get<std::string>(value);
    for (const Pattern& input : inputs) {
      if (const auto time = Parse(input, text, input_zone))
        return Format(output, time->utc_ms,
                      !output_name.empty() ? output_zone : (input_name.empty() ? time->zone : input_zone));
    }
    throw Error(ErrorKind::kData,
                "the partition column '{}' holds '{}', which is not a time of the table's form {}; mend the input",
                name, Excerpt(text), formats);
  };
}

}  // namespace lakefeed::hudi
