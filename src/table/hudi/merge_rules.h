#pragma once

#include <string>
#include <vector>

#include "format/types.h"
#include "table/hudi/table_config.h"

namespace lakefeed::hudi {

// How the records of one key, in a base file and its logs, become one.
struct MergeRules {
  // Throws kConfig, naming it, for a payload class, a merger or a mode that only Java can run.
  static MergeRules Of(const TableConfig& config);

  std::vector<std::string> ordering;  // the greatest wins; with none, the latest
  bool orders_against_base = true;    // else the ordering holds only among logs, and any of those wins over the base
  // A record is a delete if this field, where there is one, has this text.
  std::string delete_field;
  std::string delete_marker;
};

}  // namespace lakefeed::hudi
