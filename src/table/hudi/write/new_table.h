#pragma once

#include <string>
#include <vector>

#include "table/hudi/table_config.h"

namespace lakefeed::hudi {

// Columns, by their names in the table.
struct TableFields {
  std::vector<std::string> key;
  std::vector<std::string> ordering;
  std::vector<std::string> partitions;
};

// The properties of a new table: the user's, and the rest as Hudi would set them. Throws kConfig.
TableConfig NewTableConfig(const std::string& name, const TableFields& fields, const Properties& given);

}  // namespace lakefeed::hudi
