#include "sql/plan/sql_tree.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace lakefeed {
namespace {

void VisitOutsideSubqueries(Json& tree, const std::function<void(Json&)>& visit) {
  if (!tree.is_structured()) return;
  for (const auto& part : tree.items()) {
    if (part.key() != "subquery") VisitOutsideSubqueries(part.value(), visit);
  }
  if (tree.contains("class")) visit(tree);
}

}  // namespace

std::optional<SqlName> TableNamedBy(const Json& node, const std::set<std::string>& expressions) {
  if (Member(node, "type") != "BASE_TABLE") return std::nullopt;
  SqlName name{FoldCase(node["schema_name"].get<std::string>()), FoldCase(node["table_name"].get<std::string>())};
  if (name.schema.empty() && expressions.contains(name.table)) return std::nullopt;
  if (name.schema == "main" || name.schema == "memory") name.schema.clear();
  return name;
}

bool ReadsTableByText(const Json& node) {
  const Json& name = Member(Member(node, "function"), "function_name");
  return name == "query" || name == "query_table";
}

std::string AliasOf(const Json& table) {
  if (table["alias"] != "") return table["alias"];
  return MemberOr<std::string>(table, "table_name", table["type"] == "PIVOT" ? "__unnamed_pivot" : "unnamed_subquery");
}

bool AnyNode(const Json& tree, const std::function<bool(const Json&)>& test) {
  if (!tree.is_structured()) return false;
  return (tree.is_object() && test(tree)) ||
         std::ranges::any_of(tree, [&](const Json& part) { return AnyNode(part, test); });
}

void VisitExpressions(Json& select, const std::function<void(Json&)>& visit) {
  for (const char* clause : {"select_list", "where_clause", "group_expressions", "having", "qualify"})
    VisitOutsideSubqueries(select[clause], visit);
}

const Json& ModifierOf(const Json& query, std::string_view type) {
  static const Json kNone;
  for (const Json& modifier : Member(query, "modifiers")) {
    if (modifier["type"].get_ref<const std::string&>().starts_with(type)) return modifier;
  }
  return kNone;
}

Json OrderBy(Json expression, bool is_descending) {
  return {{"type", is_descending ? "DESCENDING" : "ASCENDING"},
          {"null_order", "ORDER_DEFAULT"},
          {"expression", std::move(expression)}};
}

std::string DirectionOf(const Json& order) {
  const auto nulls = order["null_order"].get<std::string>();
  return fmt::format("{}{}", order["type"] == "DESCENDING" ? " DESC" : (order["type"] == "ASCENDING" ? " ASC" : ""),
                     nulls.ends_with("FIRST") ? " NULLS FIRST" : (nulls.ends_with("LAST") ? " NULLS LAST" : ""));
}

}  // namespace lakefeed
