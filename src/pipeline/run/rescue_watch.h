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
  // Those of an output's columns that hold rescued values, and will be written.
  static std::vector<size_t> ColumnsIn(const Schema& output, const std::optional<Schema>& declared);

  void ObserveInput(const Array& rescued);
  void ObserveOutput(const RowBatch& rows, const std::vector<size_t>& columns);
  bool AllCameOut(int64_t rescued_rows) const;

 private:
  std::mutex mutex_;
  std::unordered_set<uint64_t> went_in_;  // hashes
  std::unordered_set<uint64_t> came_out_;
  int64_t count_out_ = 0;
};

}  // namespace lakefeed
