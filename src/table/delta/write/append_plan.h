#pragma once

#include "table/delta/delta_log.h"
#include "table/table.h"

namespace lakefeed::delta {

// What an append will write, worked out from values alone.
struct AppendPlan {
  Snapshot table;  // with the protocol and metadata as they will be after the commit
  bool is_new_table = false;
  bool changes_metadata = false;
  WriteLayout layout;
  WriteLayout moved_layout;
  std::optional<WriteLayout> feed_layout;
  std::vector<std::string> partition_keys;  // the partition columns' physical names
  int64_t stats_columns_max = INT64_MAX;
};

// Throws as Table::PlanAppend.
AppendPlan MakeAppendPlan(const Snapshot& snapshot, const Schema& incoming, const TableSettings& settings,
                          const Runtime& runtime);

// As Table::InputSchema.
Schema InputSchemaOf(const Snapshot& snapshot);

}  // namespace lakefeed::delta
