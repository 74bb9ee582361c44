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

// A table's completed writes, active or archived, that a Position does not cover yet.
class UnreadWrites {
 public:
  struct Write {
    std::string time;
    std::string completed;  // the completion time; empty if it is not recorded
    std::string key = {};   // the key of its completed file; empty if it is archived
  };

  // `timeline` and `access` must outlive this object. Throws kData if a write that was read has since been undone.
  UnreadWrites(const Timeline& timeline, const Position& position, const FileAccess& access);

  // The unread writes in the order of their completion or, where that is not recorded, of their instants.
  const std::deque<Write>& writes() const { return writes_; }
  // The commit metadata of one of writes(). Throws ObjectChanged if it is neither on the timeline nor in the archive.
  const Json& DetailsOf(const Write& write);
  // Marks the first of writes() as read, and removes it.
  void Pop();

  // The position after all the writes that are read so far. It lists only the recent ones, and does not depend on
  // completion times to say what it covers.
  Position position() const;

 private:
  void AddArchived(const Position& position, std::map<std::string, Write>& known) const;
  void RequireStillCommitted(const Position& position, const std::map<std::string, Write>& known) const;

  const Timeline& timeline_;
  const FileAccess& access_;
  std::deque<Write> writes_;
  std::set<std::string> read_;  // the writes that were read: all from the timeline's start on, and the last
  std::string completed_;
  std::map<std::string, Json> details_;
};

}  // namespace lakefeed::hudi
