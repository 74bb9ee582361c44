#pragma once

#include "sql/incremental/binder.h"

namespace lakefeed::incremental {

// A FROM clause, whose inner joins are still open for the conditions of WHERE.
struct FromClause {
  std::vector<Rows> inputs;
  std::vector<Condition> conditions = {};
  Scope scope = {};

  Rows Close() const { return InnerJoinOf(inputs, conditions); }
};

// Resolves all clauses of a SELECT but WITH and FROM, which `from` stands for. Throws NotUnderstood or SqlError.
Resolved ResolveSelect(const Json& select, FromClause from, const SubqueryResolver& resolve,
                       const std::set<std::string>& opaque_macros, QueryBuilder& builder);

// The rows of a query without their duplicates.
Rows DistinctRows(const Resolved& query);

}  // namespace lakefeed::incremental
