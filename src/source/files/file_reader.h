#pragma once

#include <memory>
#include <vector>

#include "source/files/file_split.h"
#include "source/files/split_scan.h"
#include "source/records/source_schema.h"

namespace lakefeed {

// What reading any split of one batch takes. All of it must outlive the readers.
struct ReadContext {
  const FileSourceConfig& config;
  ObjectStore& store;
  ScanCache& cache;
  std::string batch_time;    // for `timestamp_column`
  bool reads_again = false;  // its splits end where earlier batches did

  // The values of a file's `key=value` folders, and the batch's time.
  std::vector<SharedValue> SharedValuesOf(std::string_view key) const;
};

// `schema` and then, if the pipeline names them, the path and time of each row's file; a record's own come first.
Schema WithFileColumns(Schema schema, const FileSourceConfig& config);

// Its rows are of WithFileColumns(schema).
std::unique_ptr<SplitReader> NewFileReader(const ReadContext& context, const Schema& schema, RowRules rules,
                                           ReadSink sink);

// Observes a split's records. Bad ones are passed over, and so is a split that cannot be read: reading it
// will say why. Returns false if the split's ranges do not fall between records.
bool ScanSplitSchema(const ReadContext& context, const FileSplit& split, Shape& shape,
                     const std::function<void()>& after_chunk);

}  // namespace lakefeed
