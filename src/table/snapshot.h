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
  std::function<RowSet()> deleted_rows;  // unset if there are none; thread-safe
  int64_t sequence = 0;
  std::vector<std::shared_ptr<KeyDeletes>> key_deletes;
  std::shared_ptr<const FieldNaming> naming;  // if not the snapshot's
  // Set where later files change and add rows: gives the outcome, in place of the file's own rows. Thread-safe.
  std::function<BatchStream(const Schema& wanted)> merged_rows;
};

// One version of a table, in the terms that all formats share. It stands apart from the table that gave it.
struct TableSnapshot {
  // Every member of a struct has an id, and as its fallback the value in files that predate it.
  Schema schema;
  // For columns that cannot be read, the feature that is lacking. They stand in the schema as blobs.
  std::map<size_t, std::string> unreadable;
  FieldNaming naming;
  std::shared_ptr<FileAccess> access;
  // The files that may hold rows that meet the filter. Thread-safe.
  std::function<std::vector<DataFile>(const Filter&)> plan_files;
  int64_t rows_estimate = -1;
};

}  // namespace lakefeed
