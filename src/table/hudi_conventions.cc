#include "table/hudi_conventions.h"

#include "base/json.h"

namespace lakefeed::hudi {

// Times are compared as text, so `time` + "0" sorts just after `time`, and "A" sorts after every time.
Position Position::AfterRequested(const std::string& time) { return {time + "0"}; }
Position Position::AfterCompleted(const std::string& time) { return {.floor = "A", .completed = time}; }

Position Position::Parse(const std::string& text) {
  const Json stored = ParseJson(text);
  return {stored.at("floor"), stored.at("unread"), stored.at("read"), stored.at("completed")};
}

std::string Position::Encode() const {
  return DumpJson({{"format", "hudi"}, {"floor", floor}, {"unread", unread}, {"read", read}, {"completed", completed}});
}

bool Position::Covers(const std::string& time, const std::string& completed_at) const {
  if (time >= floor) return read.contains(time);
  return !unread.contains(time) && (completed.empty() || completed_at <= completed);
}

}  // namespace lakefeed::hudi
