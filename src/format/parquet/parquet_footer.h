#pragma once

#include <string>
#include <vector>

#include "format/parquet/column_encoder.h"

namespace lakefeed {

inline constexpr std::string_view kParquetMagic = "PAR1";

struct RowGroup {
  int64_t rows = 0;
  std::vector<ColumnChunk> chunks;  // one for each leaf, back to back in the file
};

// All that follows the last row group of a file whose row groups start right after the magic.
std::string MakeParquetFooter(const Schema& schema, PageCodec codec, const std::vector<RowGroup>& row_groups);

}  // namespace lakefeed
