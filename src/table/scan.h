#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "table/snapshot.h"

namespace lakefeed {

// The one way in which rows leave a table: some columns of a snapshot, less deleted rows, in parts that
// threads read apart. Files and row groups where no row can meet the filter are left out; other rows that fail
// it are not. Const methods are thread-safe.
class TableScan {
 public:
  // Lists the files. Throws kConfig, naming the feature, for a column that cannot be read. The column after the
  // snapshot's last is the rows' arrival, by the order in which the snapshot gives its files.
  TableScan(std::shared_ptr<const TableSnapshot> snapshot, std::vector<size_t> columns, Filter filter);

  // The chosen columns of the snapshot, in the order given.
  const Schema& schema() const { return schema_; }
  size_t files() const { return files_.size(); }
  size_t parts() const { return parts_.size(); }
  int64_t bytes() const { return bytes_; }
  int64_t BytesIn(size_t part) const { return files_[parts_[part].file].bytes / parts_[part].count; }
  const DataFile& FileOf(size_t part) const { return files_[parts_[part].file]; }
  bool StartsFile(size_t part) const { return parts_[part].index == 0; }
  // No batch is empty. The stream must not outlive the scan.
  BatchStream Read(size_t part) const;

 private:
  class PartReader;
  // One of `count` runs of a file's row groups.
  struct Part {
    size_t file;
    int64_t index;
    int64_t count;
  };

  std::shared_ptr<const TableSnapshot> snapshot_;
  std::vector<size_t> columns_;
  std::optional<size_t> arrivals_at_;  // among the columns that were asked for
  Filter filter_;
  Schema schema_;
  std::vector<DataFile> files_;
  std::vector<Part> parts_;
  int64_t bytes_ = 0;
};

}  // namespace lakefeed
