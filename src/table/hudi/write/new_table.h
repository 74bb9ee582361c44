#pragma once

#include <string>
#include <vector>

#include "table/hudi/table_config.h"

namespace lakefeed::hudi {

// The key, ordering and partition columns of a new table, by their names in the table.
struct TableFields {
  std::vector<std::string> key;
  std::vector<std::string> ordering;
  std::vector<std::string> partitions;
};

// The properties of a new table: those in `given`, and the others as Hudi would set them. Throws kConfig for properties
// that Hudi would refuse, or that do not suit `fields`.
TableConfig NewTableConfig(const std::string& name, const TableFields& fields, const Properties& given);

}  // namespace lakefeed::hudi
