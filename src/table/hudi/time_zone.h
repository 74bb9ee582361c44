#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace lakefeed::hudi {

// A time zone. Hudi spells instants and time partitions in the writing machine's zone, unless the table names one.
class TimeZone {
 public:
  // The zone with a name such as "UTC", "GMT+8:00" or "Asia/Tokyo". "LOCAL" or an empty name gives this machine's zone.
  // Throws kConfig for an unknown name.
  static TimeZone Named(const std::string& name);
  // A zone that is always this far ahead of UTC.
  static TimeZone AtOffset(int64_t milliseconds);

  // Converts milliseconds since 1970 to the same count on the zone's clocks.
  int64_t ToLocal(int64_t utc_ms) const { return utc_ms + offset_at_(utc_ms); }
  // Converts a count of milliseconds on the zone's clocks to UTC. A time that the clocks show twice gives the earlier.
  int64_t ToUtc(int64_t local_ms) const;

 private:
  explicit TimeZone(std::function<int64_t(int64_t)> offset_at) : offset_at_(std::move(offset_at)) {}

  std::function<int64_t(int64_t utc_ms)> offset_at_;
};

}  // namespace lakefeed::hudi
