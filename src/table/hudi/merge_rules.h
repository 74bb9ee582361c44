#pragma once

#include <string>
#include <vector>

#include "format/types.h"
#include "table/hudi/table_config.h"

namespace lakefeed::hudi {

// How the records of one key, in a base file and its logs, become one.
struct MergeRules {
  // The rules that a table's properties give. Throws kConfig, naming the setting, for a payload class, a merger or a
  // mode that only Java can run.
  static MergeRules Of(const TableConfig& config);

  std::vector<std::string> ordering;  // the record with the greatest values of these fields wins; with none, the latest
  bool orders_against_base = true;    // if false, `ordering` decides only among logs, and any log record beats the base
  // If `delete_field` is not empty, a record is a delete when that field's text equals `delete_marker`.
  std::string delete_field;
  std::string delete_marker;
};

}  // namespace lakefeed::hudi
