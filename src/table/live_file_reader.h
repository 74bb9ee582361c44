#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "table/snapshot.h"

namespace lakefeed {

// Rows that follow one another in a file.
struct PlacedRows {
  RowBatch rows;  // null at the end
  int64_t first = 0;
  std::vector<bool> deleted = {};  // empty if the file has no deletes

  bool IsLive(int64_t row) const { return deleted.empty() || !deleted[row]; }
  RowBatch Live() const;
};

// Reads some columns of a data file, row group by row group, and marks the rows that are deleted. Merged rows are one
// group, and keep their places only among reads of the same columns. Throws DamagedFile. One thread at a time.
class LiveFileReader {
 public:
  // `file` must outlive it. `open` is not called for merged rows.
  LiveFileReader(const DataFile& file, Schema columns, const FieldNaming& naming,
                 const std::function<FileAccess::OpenFile()>& open);
  LiveFileReader(const DataFile& file, Schema columns, const TableSnapshot& snapshot);
  LiveFileReader(const LiveFileReader&) = delete;

  int groups() const { return parquet_ ? static_cast<int>(firsts_.size()) - 1 : 1; }
  // With the deleted ones; -1 for merged rows.
  int64_t rows() const { return parquet_ ? firsts_.back() : -1; }
  ValueRange RangeIn(int group, size_t column) const;
  bool MayHoldAny(int group, const RowSet& places) const;

  void Seek(int group);
  // Of the group that was sought.
  PlacedRows Next();

 private:
  BatchStream MergedRows() const;

  const DataFile& file_;
  const size_t column_count_;
  Schema wanted_;  // the keys of each set of deletes follow the columns
  std::optional<DataFileReader> parquet_;
  std::vector<int64_t> firsts_ = {0};  // of each group, and of what would follow
  std::optional<RowSet> deleted_rows_;
  BatchStream stream_;
  int64_t position_ = 0;
};

}  // namespace lakefeed
