#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/hudi/hudi_schema.h"
#include "table/hudi/record_keys.h"
#include "table/table.h"

namespace lakefeed::hudi {

// What one append writes, settled before its first row.
struct AppendPlan {
  // Empty, or ending in '/'. Throws kData for a value that cannot stand in a path.
  std::string FolderOf(const std::vector<Scalar>& partition) const;
  // Whether files of this plan belong in a table with these properties.
  bool Suits(const TableConfig& table) const;

  TableConfig config;   // as it is, or as it will be created
  TableConfig options;  // the same, under the pipeline's own properties
  HudiSchema schema;
  Properties property_changes = {};  // to be made before the commit
  bool is_key_within_partition = true;
  WriteLayout layout = {};
  WriteLayout moved_layout = {};        // with the meta columns; the rows stay in their folder
  std::optional<RecordKeys> keys = {};  // over the stored columns; none if they are generated
};

// Throws as Table::PlanAppend.
AppendPlan MakeAppendPlan(Timeline& timeline, const Schema& incoming, const TableSettings& settings);

Schema InputSchemaOf(Timeline& timeline);

}  // namespace lakefeed::hudi
