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
  int64_t workers_max = 1;  // the most workers that are worth starting
  // Returns a stream of rows for one more worker. Thread-safe. A batch is valid until its worker asks for the next.
  std::function<BatchStream()> new_worker;
};

// Rows that can be read any number of times, by several threads: what SQL takes for a table.
struct Relation {
  Schema schema;
  // Columns that a query gets only by naming them.
  std::vector<std::string> hidden = {};
  int64_t rows_estimate = -1;  // -1 if unknown
  // Starts a scan of the given columns. It gives every row that meets the filter, and may give others. Thread-safe.
  std::function<RelationScan(const std::vector<size_t>& columns, const Filter&)> scan = nullptr;
  // If set, a scan may also ask for the column index after the last, which gives each row's arrival (see arrival.h).
  bool has_arrivals = false;
};

// The rows of a snapshot. With `hides_own_columns`, a query gets the format's own columns only by naming them.
Relation RelationOf(std::shared_ptr<const TableSnapshot> snapshot, bool hides_own_columns);
Relation EmptyRelation(Schema schema);
// All the rows of two relations, which must have the same schema.
Relation BothOf(Relation first, Relation second);

// The relation with the arrivals of its rows as one more column, called `name`. These count from `splits_before`, in a
// form that leaves room for the splits of all batches: see LastingArrivals.
Relation WithArrivalColumn(Relation relation, std::string name, int64_t splits_before);
// Reads all rows of some columns, on this thread.
void ReadRelation(const Relation& relation, const std::vector<size_t>& columns, const BatchConsumer& consume);

}  // namespace lakefeed
