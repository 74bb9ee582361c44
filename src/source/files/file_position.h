#pragma once

#include "source/files/file_config.h"
#include "source/files/file_ledger.h"

// Ledger entries for files that another program has read.
namespace lakefeed {

// The entry of a file whose first `records` records have been read. In text a record is a line, even a blank one. In
// Parquet it is a batch of at most `batch_rows` rows, which never spans row groups. Throws DamagedFile if the file has
// fewer records, and whatever InputFile throws.
FileEntry PassRecords(ObjectStore& store, const ObjectInfo& object, const FileSourceConfig& config, int64_t records,
                      int64_t batch_rows);

// The entry of a file that has been read to its end. Reads the file only if lines may yet be appended to it.
FileEntry PassFile(ObjectStore& store, const ObjectInfo& object, const FileSourceConfig& config, int64_t now_ms);

}  // namespace lakefeed
