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

enum class TableStart : uint8_t {
  kSnapshot,
  kLatest,
  kAtVersion,  // that commit is the first; the newest if none is named
};

// A table that is followed commit by commit, as docs/reference.md describes its keys.
struct TableSourceConfig : TableAddress {
  TableStart start = TableStart::kSnapshot;
  std::string start_version;
  int64_t commits_max = INT64_MAX;
  Changes changes = Changes::kFail;
  std::vector<std::string> key;
  bool orders_feed = false;                    // the rows that a commit takes away come before those that it gives
  std::vector<std::string> shown_own_columns;  // the format's own columns, such as Hudi's, that `SELECT *` gives
};

}  // namespace lakefeed
