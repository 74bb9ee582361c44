#pragma once

#include "sql/incremental/step.h"

namespace lakefeed::incremental {

class QueryBuilder;
struct Resolved;

// A table that steps read: a source, or the kept table of a step.
struct PlanTable {
  std::string name;  // for people
  bool is_lookup = false;
  bool may_lose_rows = false;

  // MakePlan fills in the rest.
  bool needs_past = false;  // some step may read rows that came in earlier batches
  std::set<std::string> columns_read = {};
  std::vector<std::string> order = {};  // sorting by these columns lets the steps skip most of the table
};

// How to keep a target equal to a query over all input.
struct Plan {
  Columns columns;
  std::vector<PlanTable> tables;  // by TableId
  std::vector<Step> steps;        // the last one writes the target
  std::vector<ColumnId> outputs;  // the query's columns, which may repeat
  std::string order;              // the query's ORDER BY, if it has one
  // A hash of all expressions. It is the same after a source has gained columns, unless that changes what a name means.
  std::string shape;
  bool may_remove_rows = false;  // from the target, even if the SQL stays as it is

  size_t sources() const { return tables.size() + 1 - steps.size(); }
  TableId TableOf(size_t step) const { return static_cast<TableId>(sources() + step); }
  // "step 2", or "the target".
  std::string NameOfStep(size_t step) const;
  bool CanBeKey(ColumnId column) const { return columns[column].can_be_key(); }
};

// Plans a resolved query. `sources` has an entry for each source; the other arguments are as
// in CutRules. Throws kConfig if a lookup table would have to be read as it once was, and whatever CutIntoSteps throws.
Plan MakePlan(const Resolved& query, std::vector<PlanTable> sources, bool may_keep, std::optional<ColumnSet> winner_key,
              QueryBuilder& builder);

// Whether no two rows of a query have the same values in these columns, as far as its grouping shows.
bool IsUniqueOn(const Rows& rows, const ColumnSet& key);

// Throws kConfig for SQL that reads a lookup table, where `use` says how it does.
[[noreturn]] void RefuseLookup(std::string_view source, std::string_view use);

}  // namespace lakefeed::incremental
