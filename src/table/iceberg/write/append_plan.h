#pragma once

#include "table/iceberg/metadata.h"
#include "table/iceberg/partition_spec.h"
#include "table/table.h"

namespace lakefeed::iceberg {

// What an append will write, worked out from values alone.
struct AppendPlan {
  Json updates = Json::array();  // to the schema; they go before the snapshot
  Metadata table;                // with those made
  PartitionSpec spec;
  WriteLayout layout;
  WriteLayout moved_layout;
};

// An empty table for these rows, with no file. Throws as Table::PlanAppend, as does the next.
Metadata DraftTable(const std::string& location, const Schema& incoming, const TableSettings& settings,
                    const Runtime& runtime);
AppendPlan MakeAppendPlan(const Metadata& base, const Schema& incoming, const TableSettings& settings);

// As Table::InputSchema.
Schema InputSchemaOf(const Metadata& metadata);

}  // namespace lakefeed::iceberg
