#pragma once

#include <string>
#include <vector>

#include "table/deletes.h"
#include "table/iceberg/manifest.h"

namespace lakefeed::iceberg {

inline constexpr std::string_view kPuffinMagic = "PFA1";
// What follows the blobs of a Puffin file.
std::string PuffinFooter(const Json& description);

// All the deleted rows of one data file.
struct RowsToDelete {
  ManifestEntry data;
  const RowSet* rows;
};

// Writes one Puffin file of deletion vectors, or before version 3, position deletes for each data file. Their paths
// start with `prefix`. Gives an entry for each data file, in order.
std::vector<ManifestEntry> WriteDeletes(const std::vector<RowsToDelete>& deletes, int format_version,
                                        const std::string& prefix, FileAccess& access);

}  // namespace lakefeed::iceberg
