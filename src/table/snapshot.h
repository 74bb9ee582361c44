#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "format/filter.h"
#include "table/data_file_reader.h"
#include "table/deletes.h"

namespace lakefeed {

// A live Parquet file of a table, and what changes its rows.
struct DataFile {
  std::string path;   // for FileAccess
  int64_t bytes = 0;  // as recorded; only for dividing the work
  FileConstants constants;
  int64_t rows = -1;                     // at most; -1 if unknown
  std::function<RowSet()> deleted_rows;  // unset if there are none; thread-safe
  int64_t sequence = 0;
  std::vector<std::shared_ptr<KeyDeletes>> key_deletes;
  uint64_t deletes_id = 0;                    // equal in two snapshots where the same deletes or logs apply
  std::shared_ptr<const FieldNaming> naming;  // if not the snapshot's
  // Set where the rows are not the file's own, as when later files change and add some. It is not asked for the
  // constants. Thread-safe.
  std::function<BatchStream(const Schema& wanted)> merged_rows;
  std::string partition = {};                // equal for the files of one
  std::string stated_partition = {};         // its values as the metadata spells them, where a rewrite must repeat that
  int64_t added_ms = 0;                      // about when it was committed, where `sequence` does not tell the order
  int64_t deleted_count = 0;                 // at least
  std::optional<int64_t> first_row_id = {};  // where rows have ids; `sequence` is then their commit
};

// Gives the files that may hold rows that meet the filter. Thread-safe.
using FilePlanner = std::function<std::vector<DataFile>(const Filter&)>;

inline int64_t EstimateRows(const std::vector<DataFile>& files) {
  constexpr int64_t kUsualRowBytes = 32;
  int64_t rows = 0;
  for (const DataFile& file : files) rows += file.rows >= 0 ? file.rows : file.bytes / kUsualRowBytes + 1;
  return rows;
}

// One version of a table, in the terms that all formats share. It stands apart from the table that gave it.
struct TableSnapshot {
  // Every member of a struct has an id, and as its fallback the value in files that predate it.
  Schema schema;
  // For columns that cannot be read, the feature that is lacking. They stand in the schema as blobs.
  std::map<size_t, std::string> unreadable;
  FieldNaming naming;
  std::shared_ptr<FileAccess> access;
  FilePlanner plan_files;
  int64_t rows_estimate = -1;
  size_t own_columns = 0;        // the first ones, which the format adds to every row
  std::vector<size_t> key = {};  // the columns that name a row, if the table says
};

}  // namespace lakefeed
