#pragma once

#include "sql/incremental/query_builder.h"
#include "sql/incremental/step.h"

namespace lakefeed::incremental {

// Cuts a query into steps, so that later ones read the kept rows of earlier ones and need not compute them again.
struct CutRules {
  std::vector<std::string> sources;  // their names; the kept table of step i has the TableId sources.size() + i
  // If false, only a step that reads a lookup table is kept, since it has no other way to remember its rows.
  bool may_keep = true;
  std::optional<ColumnSet> winner_key = {};  // for the last step
};

// Returns the steps in the order in which they run, the last of which gives `columns`. Throws SqlError or NotUnderstood
// if a step does not give the types that it should.
std::vector<Step> CutIntoSteps(const Rows& rows, const ColumnSet& columns, const CutRules& rules,
                               QueryBuilder& builder);

// The scan of a step's kept table, whose columns have the step's own numbers.
Operator ScanOfStep(const Step& step, TableId table, const Columns& columns);
// Whether the rows have a scan, and are linear in all that they have.
bool IsLinear(const Rows& rows);

}  // namespace lakefeed::incremental
