#pragma once

#include "source/files/file_finder.h"
#include "source/files/file_reader.h"

namespace lakefeed {

// Reads again what a ledger has as loaded or skipped, of the files that still hold it. Bad records are not
// quarantined a second time. The context's store and the runtime must outlive the scans.
Relation LoadedRows(const ReadContext& context, const FileFinder& finder, const FileLedger& ledger,
                    const Schema& schema, const Runtime& runtime);

}  // namespace lakefeed
