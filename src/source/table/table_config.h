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
  std::vector<std::string> key;
  bool orders_feed = false;                    // in a change feed, a commit's removed rows come before its added ones
  std::vector<std::string> shown_own_columns;  // the format's own columns, such as Hudi's, that `SELECT *` gives
};

}  // namespace lakefeed
