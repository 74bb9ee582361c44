#pragma once

#include "sql/incremental/algebra.h"

namespace lakefeed::incremental {

// Gives what a scan reads from, as text for a FROM clause. `read` are the scan's definitions that are needed.
using ScanRenderer = std::function<std::string(const Operator& scan, const std::vector<const Definition*>& read)>;

// The SQL of a query that gives these columns of `rows`, under their names. Whatever they do not need is left out.
std::string Render(const Rows& rows, const std::vector<ColumnId>& columns, const ScanRenderer& scan_of);

// The columns that an operator needs of each of its inputs, to give `needed`.
std::vector<ColumnSet> NeededOfInputs(const Operator& rows, const ColumnSet& needed);

// The query without the columns and operators that are not needed to give `needed`.
Rows Pruned(const Rows& rows, const ColumnSet& needed);

}  // namespace lakefeed::incremental
