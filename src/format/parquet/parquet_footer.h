#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/parquet/column_encoder.h"

namespace lakefeed {

inline constexpr std::string_view kParquetMagic = "PAR1";

struct RowGroup {
  int64_t rows = 0;
  std::vector<ColumnChunk> chunks;  // one for each leaf, back to back in the file
};

using FooterEntries = std::map<std::string, std::string>;

// All that follows the last row group of a file whose row groups start right after the magic.
std::string MakeParquetFooter(const Schema& schema, PageCodec codec, NarrowDecimals decimals,
                              const std::vector<RowGroup>& row_groups, const FooterEntries& entries);

}  // namespace lakefeed
