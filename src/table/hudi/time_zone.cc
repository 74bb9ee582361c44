#include "table/hudi/time_zone.h"

#include <chrono>
#include <cstdlib>
#include <ctime>

#include "base/calendar.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

// Where libstdc++ looks for time zones. Its default is a path on the machine that built it.
namespace __gnu_cxx {
const char* zoneinfo_dir_override() {
  const char* const named = std::getenv("TZDIR");
  return named != nullptr && *named != '\0' ? named : "/usr/share/zoneinfo";
}
}  // namespace __gnu_cxx

namespace lakefeed::hudi {

TimeZone TimeZone::Named(const std::string& name) {
  if (name == "UTC" || name == "GMT") return AtOffset(0);
  if (name.empty() || name == "LOCAL") {
    return TimeZone([](int64_t utc_ms) {
      const time_t seconds = FloorDiv(utc_ms, kSecondMs);
      tm local{};
      localtime_r(&seconds, &local);
      return local.tm_gmtoff * kSecondMs;
    });
  }
  if (name.starts_with("GMT+") || name.starts_with("GMT-")) {
    const auto parts = SplitText(std::string_view(name).substr(4), ':');
    const int64_t number = parts.empty() ? -1 : ParseInteger(parts[0]).value_or(-1);
    const bool is_packed = number >= 100;  // "GMT+0530"
    const int64_t minutes = is_packed ? number % 100 : (parts.size() > 1 ? ParseInteger(parts[1]).value_or(-1) : 0);
    const int64_t hours = is_packed ? number / 100 : number;
    if (hours >= 0 && hours < 24 && minutes >= 0 && minutes < 60)
      return AtOffset((name[3] == '-' ? -1 : 1) * (hours * kHourMs + minutes * kMinuteMs));
  }
  try {
    return TimeZone([zone = std::chrono::locate_zone(name)](int64_t utc_ms) {
      return zone->get_info(std::chrono::sys_seconds(std::chrono::seconds(FloorDiv(utc_ms, kSecondMs))))
                 .offset.count() *
             kSecondMs;
    });
  } catch (const std::runtime_error&) {
    throw Error(ErrorKind::kConfig,
                "the table's properties name the time zone '{}', which lakefeed does not know; use a name like UTC, "
                "GMT+8:00 or Asia/Tokyo",
                Excerpt(name));
  }
}

TimeZone TimeZone::AtOffset(int64_t milliseconds) {
  return TimeZone([milliseconds](int64_t) { return milliseconds; });
}

// A time that the clocks show twice is taken the first time.
int64_t TimeZone::ToUtc(int64_t local_ms) const {
  const int64_t by_earlier_offset = local_ms - offset_at_(local_ms - kDayMs);
  return ToLocal(by_earlier_offset) == local_ms ? by_earlier_offset : local_ms - offset_at_(local_ms + kDayMs);
}

}  // namespace lakefeed::hudi
