#pragma once

#include <memory>
#include <string_view>

#include "table/hudi/file_slices.h"
#include "table/hudi/read/column_history.h"
#include "table/snapshot.h"

namespace lakefeed::hudi {

// The property of a table that was moved without its older versions. It holds the first instant that can be read.
inline constexpr const char* kHistoryStartKey = "lakefeed.history-starts";

// Throws kConfig for a table whose files we cannot find or read.
void RequireReadable(const Timeline& timeline);
// The first instant whose files that property and the active cleans leave whole. Empty if all are.
std::string FirstKeptInstant(Timeline& timeline);

// Turns slices into files to be read under the columns of one instant. The five meta columns come first.
class SliceReader {
 public:
  // Throws kConfig for a table that we cannot read.
  SliceReader(Timeline& timeline, const std::string& at, std::shared_ptr<FileAccess> access);

  // It has no files.
  const TableSnapshot& shape() const { return shape_; }
  // Gives a file for each slice, in their order, with the log blocks that `timeline` shows up to `at`.
  FilePlanner Plan(Timeline timeline, std::string at, std::vector<FileSlice> slices) const;

 private:
  TableSnapshot shape_;
  Schema in_files_;
  std::shared_ptr<const ColumnHistory> history_;
};

// The table as of an instant or a time of its timeline's clock, or as it is if `at` is empty. May refresh the timeline,
// as ListSlices. Throws as Table::Read.
std::shared_ptr<const TableSnapshot> ReadSnapshot(Timeline& timeline, std::string_view at,
                                                  std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::hudi
