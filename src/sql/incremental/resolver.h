#pragma once

#include <map>

#include "sql/incremental/binder.h"

namespace lakefeed::incremental {

// A name by which a query reads a source. The engine has a view of that name.
struct SourceName {
  TableId table = 0;
  std::string source;
  bool is_lookup = false;
  // If the view has the rows' arrivals: its name for that column, which the scan reads as kArrivalColumn.
  std::string arrival = {};
  bool has_lasting_arrivals = true;  // a row has the same arrival in every batch
};
using SourceNames = std::map<SqlName, SourceName>;

inline constexpr const char* kArrivalColumn = "_lakefeed_arrival";

// Turns the syntax tree of a query into operators. Throws NotUnderstood or SqlError unless the result is sure to give
// the query's rows, and calls functions such as now() only in its last SELECT list.
Resolved ResolveQuery(Json tree, const SourceNames& sources, const std::set<std::string>& opaque_macros,
                      QueryBuilder& builder);

}  // namespace lakefeed::incremental
