#pragma once

#include <string>
#include <vector>

#include "table/iceberg/manifest.h"
#include "table/read/deletes.h"

namespace lakefeed::iceberg {

inline constexpr std::string_view kPuffinMagic = "PFA1";
// The footer that follows the blobs of a Puffin file, with `description` as its uncompressed JSON.
std::string PuffinFooter(const Json& description);

// All the deleted rows of one data file.
struct RowsToDelete {
  ManifestEntry data;  // the data file's manifest entry
  const RowSet* rows;
};

// Writes one Puffin file of deletion vectors or, before format version 3, one file of position deletes for each data
// file. The paths start with `prefix`. Returns a manifest entry for each item of `deletes`, in the same order.
std::vector<ManifestEntry> WriteDeletes(const std::vector<RowsToDelete>& deletes, int format_version,
                                        const std::string& prefix, FileAccess& access);

}  // namespace lakefeed::iceberg
