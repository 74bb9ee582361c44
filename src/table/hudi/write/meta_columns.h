#pragma once

#include <string>

#include "format/parquet/parquet_footer.h"
#include "table/hudi/record_keys.h"

namespace lakefeed::hudi {

// Puts the five meta columns before the rows of one new base file.
class MetaColumns {
 public:
  struct File {
    std::string time;
    std::string partition;
    std::string name;
    int serial;
  };

  // Without `keys`, each row's key is its sequence number. Without `has_values`, the columns are null.
  MetaColumns(File file, const RecordKeys* keys, bool has_values)
      : file_(std::move(file)), keys_(keys), has_values_(has_values) {}

  // The result lasts until the thread's next call.
  RowBatch operator()(const RowBatch& rows);

 private:
  File file_;
  const RecordKeys* keys_;
  bool has_values_;
  int64_t rows_ = 0;
};

// Rows with their meta columns, as they stand in another file.
RowBatch WithFileName(const RowBatch& rows, const std::string& name);

// What Hudi's key indexes look for in the footer of a file with these statistics.
FooterEntries KeyFooter(const ColumnStats& stats);

}  // namespace lakefeed::hudi
