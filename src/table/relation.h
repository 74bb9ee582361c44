#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "format/batch.h"
#include "format/filter.h"

namespace lakefeed {

struct TableSnapshot;

// One pass over a relation, which any number of workers share.
struct RelationScan {
  int64_t workers_max = 1;  // that are worth starting
  // Thread-safe. A worker's batch lasts until it asks for the next.
  std::function<BatchStream()> new_worker;
};

// Rows that can be read any number of times, by several threads: what SQL takes for a table.
struct Relation {
  Schema schema;
  // Columns that a query gets only by naming them.
  std::vector<std::string> hidden = {};
  int64_t rows_estimate = -1;
  // Gives those columns, of at least the rows that meet the filter. Thread-safe.
  std::function<RelationScan(const std::vector<size_t>& columns, const Filter&)> scan = nullptr;
  // If so, a scan may also ask for the column after the last, and gets each row's arrival, as arrival.h has it.
  bool has_arrivals = false;
};

// The format's own columns are hidden if `hides_own_columns`.
Relation RelationOf(std::shared_ptr<const TableSnapshot> snapshot, bool hides_own_columns);
Relation EmptyRelation(Schema schema);
// The rows of both, which have one schema.
Relation BothOf(Relation first, Relation second);

}  // namespace lakefeed
