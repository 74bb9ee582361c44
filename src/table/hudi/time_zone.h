#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace lakefeed::hudi {

// Hudi spells instants and time partitions in a zone: the writing machine's, unless the table names one.
class TimeZone {
 public:
  // "UTC", "GMT+8:00" or "Asia/Tokyo"; this machine's for "LOCAL" or no name. Throws kConfig.
  static TimeZone Named(const std::string& name);
  static TimeZone AtOffset(int64_t milliseconds);

  // Between milliseconds since 1970 and the same count on the zone's clocks.
  int64_t ToLocal(int64_t utc_ms) const { return utc_ms + offset_at_(utc_ms); }
  int64_t ToUtc(int64_t local_ms) const;

 private:
  explicit TimeZone(std::function<int64_t(int64_t)> offset_at) : offset_at_(std::move(offset_at)) {}

  std::function<int64_t(int64_t utc_ms)> offset_at_;
};

}  // namespace lakefeed::hudi
