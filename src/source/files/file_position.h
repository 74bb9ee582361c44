#pragma once

#include "source/files/file_config.h"
#include "source/files/file_ledger.h"

// Ledger entries for files that another program has read.
namespace lakefeed {

// After the first records of a file: lines of text, blank ones too, or Parquet batches of at most `batch_rows` that end
// with their row group. Throws as InputFile does, and DamagedFile if the file has fewer.
FileEntry PassRecords(ObjectStore& store, const ObjectInfo& object, const FileSourceConfig& config, int64_t records,
                      int64_t batch_rows);

// After all of a file. It is read only if lines may yet be appended to it.
FileEntry PassFile(ObjectStore& store, const ObjectInfo& object, const FileSourceConfig& config, int64_t now_ms);

}  // namespace lakefeed
