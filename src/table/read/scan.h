#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "table/snapshot.h"

namespace lakefeed {

// Reads some columns of a snapshot, without its deleted rows. All reads of a table's rows go through it. The work is
// divided into parts, which threads can read independently. Files and row groups in which no row can meet the filter
// are skipped, but other rows that fail the filter are still returned. Const methods are thread-safe.
class TableScan {
 public:
  // Lists the files. Throws kConfig, naming the feature, for a column that cannot be read. The column index after the
  // snapshot's last gives each row's arrival (see arrival.h), by the order in which the snapshot lists its files.
  TableScan(std::shared_ptr<const TableSnapshot> snapshot, std::vector<size_t> columns, Filter filter);

  // The chosen columns of the snapshot, in the order given.
  const Schema& schema() const { return schema_; }
  size_t files() const { return files_.size(); }
  size_t parts() const { return parts_.size(); }
  // The recorded size of all the files to read.
  int64_t bytes() const { return bytes_; }
  // An estimate: the parts of a file get equal shares of its size.
  int64_t BytesIn(size_t part) const { return files_[parts_[part].file].bytes / parts_[part].count; }
  const DataFile& FileOf(size_t part) const { return files_[parts_[part].file]; }
  bool StartsFile(size_t part) const { return parts_[part].index == 0; }
  // Streams the rows of one part. No batch is empty. The stream must not outlive the scan.
  BatchStream Read(size_t part) const;

 private:
  class PartReader;
  // A range of a file's row groups: number `index` of the `count` that the file is divided into.
  struct Part {
    size_t file;
    int64_t index;
    int64_t count;
  };

  std::shared_ptr<const TableSnapshot> snapshot_;
  std::vector<size_t> columns_;
  std::optional<size_t> arrivals_at_;  // where the arrival column is among the columns that were asked for
  Filter filter_;
  Schema schema_;
  std::vector<DataFile> files_;
  std::vector<Part> parts_;
  int64_t bytes_ = 0;
};

}  // namespace lakefeed
