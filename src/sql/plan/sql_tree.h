#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "base/json_fwd.h"
#include "sql/sql_engine.h"

namespace lakefeed {

// Reading and building the syntax trees that SqlEngine::TreeOf gives.

// The table that a node of a FROM clause names, in lower case. Returns nothing if the node is no plain table, or names
// one of the common table `expressions`.
std::optional<SqlName> TableNamedBy(const Json& node, const std::set<std::string>& expressions);
// Whether a node calls query() or query_table(), which take a table's name as text.
bool ReadsTableByText(const Json& node);
// The name by which a query knows a table of its FROM clause.
std::string AliasOf(const Json& table);

// Whether any object of the tree, at any depth, passes the test.
bool AnyNode(const Json& tree, const std::function<bool(const Json&)>& test);
// Visits the expressions that are bound against a SELECT's own FROM clause, each after those inside it. Passes over
// subqueries, and over the modifiers: DISTINCT, ORDER BY and LIMIT.
void VisitExpressions(Json& select, const std::function<void(Json&)>& visit);

// The first modifier of a query whose type starts with `type`, such as "ORDER" or "LIMIT"; or JSON null.
const Json& ModifierOf(const Json& query, std::string_view type);

// The node for one key of an ORDER BY.
Json OrderBy(Json expression, bool is_descending);

// The words that follow the expression in such a key, as " DESC NULLS LAST".
std::string DirectionOf(const Json& order);

}  // namespace lakefeed
