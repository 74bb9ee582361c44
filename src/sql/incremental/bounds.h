#pragma once

#include "sql/incremental/algebra.h"

namespace lakefeed::incremental {

// Rewrites of a query that make it read little. Each gives its scans Bounds, by which files and row groups are skipped.

// The table that a query from ForKeys reads its keys from. It has the key's columns, under their names in SQL.
inline constexpr TableId kKeysTable = -1;

// Only the rows of a query that have one of some keys. Null matches null.
Rows ForKeys(const Rows& rows, const std::vector<ColumnId>& key, const Columns& columns);

// A term or a probe whose other scans are bounded by the columns of the changed rows that they are joined to.
Rows NearChanges(const Rows& rows, const Columns& columns);

// A definition that reads a column from a table that lakefeed has stored, where its type may be another than in SQL.
Definition StoredColumn(ColumnId column, const std::string& name, const SqlType& type);

}  // namespace lakefeed::incremental
