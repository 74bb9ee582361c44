#pragma once

#include <map>

#include "base/json.h"
#include "sql/incremental/query_builder.h"

namespace lakefeed::incremental {

// A column under the name by which a query knows it.
struct NamedColumn {
  std::string name;  // in lower case; empty if it has none that is known
  ColumnId column = 0;
  std::string table = {};  // the alias of the table that offers it, in lower case
};

// A query as a tree of operators.
struct Resolved {
  Rows rows;
  std::vector<NamedColumn> outputs;
  Expression order = {};  // an ORDER BY clause that picks no rows, if it has one
};

// The names that the expressions of one SELECT can use.
struct Scope {
  struct Table {
    std::string schema;  // by which it may be qualified, if any
    std::string alias;
    std::vector<NamedColumn> columns;
  };

  const Scope* outer = nullptr;
  std::vector<Table> tables = {};
  std::vector<NamedColumn> visible = {};  // what a star and an unqualified name see, with each column of USING once
  // For two columns that a full join holds equal, in both orders: the column that it merges them into.
  std::map<std::pair<ColumnId, ColumnId>, ColumnId> merged = {};
  std::set<std::string> aliases = {};  // those of the SELECT list

  // Throws NotUnderstood if several columns have the name.
  std::optional<ColumnId> Find(const std::string& name) const;
};

// Resolves a subquery in the scope of the query around it.
using SubqueryResolver = std::function<Resolved(const Json& query, const Scope& outer)>;

// Binds the expressions of one SELECT, by DuckDB's rules. A name that it misses makes the result invalid, and never
// wrong, since no column keeps its name. Throws NotUnderstood wherever it is in doubt.
class Binder {
 public:
  // The arguments must outlive the binder. `opaque_macros` are not to be called.
  Binder(Scope& scope, const SubqueryResolver& resolve, const std::set<std::string>& opaque_macros)
      : scope_(scope), resolve_(resolve), opaque_macros_(opaque_macros) {}

  // Returns the bound tree. In place of its query, each subquery has its index in subqueries().
  Json Bind(Json expression);
  // From now on, a name that no column has may stand for this bound expression.
  void AddAlias(const std::string& name, const Json& bound);
  // The expression that has this alias, if any.
  const Json* FindAlias(const std::string& name) const;
  // From now on, expressions are computed for groups. `keys` are the columns that are grouped by as they are, and
  // `read` all that the groups are computed from.
  void Group(ColumnSet keys, ColumnSet read) { grouping_ = {std::move(keys), std::move(read)}; }

  const std::vector<Resolved>& subqueries() const { return subqueries_; }

 private:
  void BindNode(Json& node, bool in_aggregate);
  void BindCall(Json& call, bool in_aggregate);
  void BindName(Json& node, bool in_aggregate);

  Scope& scope_;
  const SubqueryResolver& resolve_;
  const std::set<std::string>& opaque_macros_;
  std::multimap<std::string, Json> aliases_;
  std::optional<std::pair<ColumnSet, ColumnSet>> grouping_;
  std::vector<std::string> parameters_;  // of the lambdas around the node that is being bound
  std::vector<Resolved> subqueries_;
};

// Whether a node is the call of an aggregate, or of GROUPING.
bool IsAggregateCall(const Json& node);
// A name of a syntax tree, in lower case.
std::string Folded(const Json& name);

}  // namespace lakefeed::incremental
