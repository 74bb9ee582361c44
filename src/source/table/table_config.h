#pragma once

#include <string>
#include <vector>

#include "table/table_address.h"

namespace lakefeed {

// What becomes of rows that a source table updates or deletes.
enum class Changes : uint8_t {
  kFail,
  kSkip,
  kEmit,
  kApply,       // the rows that a commit added are new rows, and those that it removed are WhichRows::kRemoved
  kLastStates,  // an updated row comes again, and a deleted one not at all
};

// Where a table source without a cursor begins.
enum class TableStart : uint8_t {
  kSnapshot,   // with all rows of the newest version
  kLatest,     // with the next commit
  kAtVersion,  // with the commit `start_version`, or the newest commit if that is empty
};

// A table that is followed commit by commit, as docs/reference.md describes its keys.
struct TableSourceConfig : TableAddress {
  TableStart start = TableStart::kSnapshot;
  std::string start_version;
  int64_t commits_max = INT64_MAX;
  Changes changes = Changes::kFail;
  bool has_chosen_changes = false;  // the pipeline gives `changes`
  std::vector<std::string> key;
  // With `emit`, the key of a mirror that has no SQL. A batch that removes rows then restates the keys that it changes:
  // see BatchInfo::restates_keys. With `always_restates`, every batch after the first snapshot does.
  std::vector<std::string> mirror_key;
  bool always_restates = false;
  bool orders_feed = false;                    // in a change feed, a commit's removed rows come before its added ones
  std::vector<std::string> shown_own_columns;  // the format's own columns, such as Hudi's, that `SELECT *` gives
};

}  // namespace lakefeed
