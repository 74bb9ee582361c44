#pragma once

#include <atomic>

#include "pipeline/incremental/table_rows.h"

namespace lakefeed {

// Writes, and in part runs, the SQL by which one step takes in a batch. Each query is valid until the engine forgets
// its relations.
class StepQueries {
 public:
  // The arguments must outlive the queries. `tables` has the rows of all tables that the step reads, and each row that
  // is read of those is counted in `rows_read`.
  StepQueries(const incremental::Plan& plan, const incremental::Step& step, const std::vector<TableRows>& tables,
              SqlEngine& engine, std::atomic<int64_t>& rows_read, int64_t memory_bytes);

  // The queries for the step's columns: of all its rows, of those that the new rows add, and of those that have some
  // keys.
  std::string Whole();
  std::string Appended();
  std::string OfKeys(const std::vector<incremental::ColumnId>& key, const Relation& keys);
  // The query for the groups of the stored partial results that have the keys of `changes`, with those merged in. With
  // no key, it is for all groups.
  std::string Merged(const Relation& stored, const Relation& changes, const std::vector<incremental::ColumnId>& key);

  // Runs the probes, and gives the values of the key that the batch may bear on.
  SpooledRows FindKeys(const std::vector<incremental::ColumnId>& key);
  // Runs the terms of partial results, and gives what they add to each group. What they take away is negative.
  SpooledRows FindChanges();

 private:
  // Renders a query whose changed rows, keys and bounds all come from the table `small`.
  std::string Render(const incremental::Rows& rows, const std::vector<incremental::ColumnId>& columns,
                     const Relation& small, const Relation* own = nullptr);
  Filter FilterOf(const incremental::Bound& bound, const Type& type, const Relation& small);
  Filter RangesOf(const incremental::Bound& bound, const Type& type, const Relation& small);
  SpooledRows Collect(const std::string& query, const std::vector<incremental::ColumnId>& columns);

  const incremental::Plan& plan_;
  const incremental::Step& step_;
  const std::vector<TableRows>& tables_;
  SqlEngine& engine_;
  std::atomic<int64_t>& rows_read_;
  const int64_t memory_bytes_;
};

// The relation, with scans that skip what fails `bounds` too, and that add the rows which they give to `rows_read`.
Relation Counted(Relation relation, Filter bounds, std::atomic<int64_t>& rows_read);

}  // namespace lakefeed
