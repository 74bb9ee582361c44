#pragma once

#include <set>
#include <string>

namespace lakefeed::hudi {

// Which of a table's writes have been read. Writes complete in any order, and the first layout does not record
// when, so one time is not enough: the recent ones are named.
struct Position {
  // For a reader that knows only the requested time of the last write that it took, or the completion time.
  static Position AfterRequested(const std::string& time);
  static Position AfterCompleted(const std::string& time);
  static Position Parse(const std::string& text);
  std::string Encode() const;

  // `completed_at` may be empty.
  bool Covers(const std::string& time, const std::string& completed_at = "") const;
  // The requested time of the last one; empty if there is none.
  std::string newest() const { return read.empty() ? "" : *read.rbegin(); }

  std::string floor;                  // all before it were read, except the next
  std::set<std::string> unread = {};  // known ones before the last that was read
  std::set<std::string> read = {};    // from the floor on
  std::string completed = {};         // none that completed after this was read; empty if unknown
};

}  // namespace lakefeed::hudi
