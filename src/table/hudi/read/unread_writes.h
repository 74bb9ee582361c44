#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "table/file_access.h"
#include "table/hudi/timeline.h"
#include "table/hudi_conventions.h"

namespace lakefeed::hudi {

// A table's completed writes, active or archived, that a position does not cover.
class UnreadWrites {
 public:
  struct Write {
    std::string time;
    std::string completed;
    std::string key = {};  // of its file, unless it is archived
  };

  // `timeline` and `access` must outlive it. Throws kData if a write that was read has been undone.
  UnreadWrites(const Timeline& timeline, const Position& position, const FileAccess& access);

  // In the order of their completion, or where that is not recorded, of their times.
  const std::deque<Write>& writes() const { return writes_; }
  // Of one of those.
  const Json& DetailsOf(const Write& write);
  // Takes the first as read.
  void Pop();

  // It needs no completion time to say what it covers, and names few writes.
  Position position() const;

 private:
  void AddArchived(const Position& position, std::map<std::string, Write>& known) const;
  void RequireStillCommitted(const Position& position, const std::map<std::string, Write>& known) const;

  const Timeline& timeline_;
  const FileAccess& access_;
  std::deque<Write> writes_;
  std::set<std::string> read_;  // all from the timeline's start on, and the last
  std::string completed_;
  std::map<std::string, Json> details_;
};

}  // namespace lakefeed::hudi
