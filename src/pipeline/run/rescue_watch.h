#pragma once

#include <mutex>
#include <optional>
#include <unordered_set>
#include <vector>

#include "format/batch.h"

namespace lakefeed {

// Finds out whether SQL that does not name kRescuedColumn has carried all its values to the output. Thread-safe.
class RescueWatch {
 public:
  // The indexes of an output's columns that hold rescued values and will be written.
  static std::vector<size_t> ColumnsIn(const Schema& output, const std::optional<Schema>& declared);

  // Remembers the rescued values that go into the SQL.
  void ObserveInput(const Array& rescued);
  // Remembers the rescued values that come out of the SQL, in the columns that ColumnsIn gave.
  void ObserveOutput(const RowBatch& rows, const std::vector<size_t>& columns);
  // Whether every value that went in came out, and at least `rescued_rows` did. Call it after all rows were observed.
  bool AllCameOut(int64_t rescued_rows) const;

 private:
  std::mutex mutex_;
  std::unordered_set<uint64_t> went_in_;  // hashes
  std::unordered_set<uint64_t> came_out_;
  int64_t count_out_ = 0;
};

}  // namespace lakefeed
