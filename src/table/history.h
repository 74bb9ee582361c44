#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "table/snapshot.h"

namespace lakefeed {

inline constexpr std::string_view kChangeTypeColumn = "_change_type";

// What one commit did to a table's rows. A row of both `removed` and `added` was only moved.
struct TableCommit {
  std::string name;  // for messages, as "version 7"
  int64_t number = 0;
  std::vector<DataFile> removed = {};
  std::vector<DataFile> added = {};
  // Its writer's own account, in place of those two: each row has kChangeTypeColumn.
  std::vector<DataFile> feed = {};
};

// A run ends with the commit that reaches one of these.
struct RunLimits {
  int64_t commits = INT64_MAX;
  int64_t bytes = INT64_MAX;
  int64_t files = INT64_MAX;
  // Hudi's incremental query: the run comes as one commit, which adds the last state of each row that it wrote.
  bool as_upserts = false;
  std::string until = {};  // if not empty, a position at which an earlier run from the same start has ended
};

// The commits between two positions, less those that only rearranged rows.
struct CommitRun {
  std::string end;
  std::vector<TableCommit> commits = {};
  int64_t commits_left = 0;  // after `end`, of any kind
  int64_t bytes = 0;
  int64_t files = 0;

  // Leaves out files that hold no row, and a commit that has only those.
  void Add(TableCommit commit);
  bool Reaches(const RunLimits& limits) const;
};

// What a table can tell of the files that it has been given since some time. Paths are for FileAccess.
struct Receipts {
  std::vector<std::string> named;                         // live, or added or removed since
  std::vector<std::pair<std::string, int64_t>> appended;  // by commits that removed none, with their times
  bool is_whole = false;                                  // no commit since then was cleaned away
};

// A table's commits in the order in which they took effect, as of its last Refresh, until the next. A position is
// JSON that says which of them lie behind; it is stored in progress. What was cleaned away or undone since a
// position is thrown as kData. One thread at a time.
class TableHistory {
 public:
  virtual ~TableHistory() = default;

  virtual std::string Newest() = 0;
  // The position just before a version, as Table::Read spells it, or before the newest if that is empty.
  virtual std::string Before(std::string_view version) = 0;
  // False for a position in another table. The methods below take only this table's.
  virtual bool IsOwn(const std::string& position) = 0;
  // Of the newest commit behind it.
  virtual int64_t NumberOf(const std::string& position) = 0;

  // Its files are for the snapshot Read(end, end).
  virtual CommitRun After(const std::string& position, const RunLimits& limits) = 0;
  // The rows at `position`, under the columns that the table has at `shape` or later. Lists no file until asked.
  virtual std::shared_ptr<const TableSnapshot> Read(const std::string& position, const std::string& shape) = 0;

  // Goes by the times that the commits state. A format that keeps no such account gives one that is not whole.
  virtual Receipts ReceiptsSince(int64_t /*time_ms*/) { return {}; }
};

}  // namespace lakefeed
