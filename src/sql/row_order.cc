#include "sql/row_order.h"

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/text.h"

namespace lakefeed {
namespace {

constexpr const char* kNumberColumn = "_lakefeed_arrival";
constexpr std::array<std::string_view, 6> kUsualAggregates = {"count_star", "count", "sum", "min", "max", "avg"};

// Passes over the queries inside it.
bool AnyNode(const Json& tree, const std::function<bool(const Json&)>& test) {
  if (!tree.is_structured()) return false;
  if (tree.is_object() && test(tree)) return true;
  return std::ranges::any_of(tree.items(), [&](const auto& part) {
    return part.key() != "subquery" && part.key() != "cte_map" && AnyNode(part.value(), test);
  });
}

void CollectJoined(Json& from, std::vector<Json*>& tables) {
  if (Member(from, "type") != "JOIN") return tables.push_back(&from);
  CollectJoined(from["left"], tables);
  if (from["join_type"] != "SEMI" && from["join_type"] != "ANTI") CollectJoined(from["right"], tables);
}

bool MayReorder(const Json& select) {
  return AnyNode(select, [](const Json& node) {
    return Member(node, "type") == "JOIN" || Member(node, "class") == "WINDOW" || Member(node, "class") == "SUBQUERY" ||
           Member(node, "type") == "COMPARE_IN" || Member(node, "type") == "COMPARE_NOT_IN";
  });
}

// Whether its rows are not the table's, or it would notice one more column there.
bool Resists(const Json& select, const std::string& alias) {
  const Json& list = select["select_list"];
  const auto notices = [&](const Json& node) {
    const Json& names = Member(node, "column_names");
    const bool is_plain_star = std::ranges::any_of(list, [&](const Json& item) { return &item == &node; }) &&
                               Member(node, "columns") != true && Member(node, "expr").is_null();
    return (Member(node, "class") == "STAR" && !is_plain_star) || Member(node, "class") == "POSITIONAL_REFERENCE" ||
           (names.size() == 1 && EqualsIgnoringCase(names[0].get<std::string>(), alias)) ||
           (Member(node, "class") == "FUNCTION" &&
            std::ranges::contains(kUsualAggregates, MemberOr<std::string>(node, "function_name", "")));
  };
  return !select["modifiers"].empty() || !select["group_sets"].empty() ||
         select["aggregate_handling"] != "STANDARD_HANDLING" || AnyNode(select, notices);
}

bool SortByArrival(Json& select, const std::function<int(const Json&)>& rank, SqlEngine& engine) {
  std::vector<Json*> tables;
  CollectJoined(select["from_table"], tables);
  Json& table = **std::ranges::max_element(tables, {}, [&](const Json* each) { return rank(*each); });
  std::string alias = table["alias"];
  if (alias.empty()) alias = MemberOr<std::string>(table, "table_name", "unnamed_subquery");
  if (rank(table) <= 0 || !MayReorder(select) || Resists(select, alias)) return false;
  Json model = engine.TreeOf(fmt::format("SELECT 1 FROM (SELECT *, row_number() OVER () AS {0} FROM t) ORDER BY t.{0}",
                                         kNumberColumn))["statements"][0]["node"];
  model["from_table"]["alias"] = model["modifiers"][0]["orders"][0]["expression"]["column_names"][0] = alias;
  model["from_table"]["subquery"]["node"]["from_table"] = std::move(table);
  table = std::move(model["from_table"]);
  select["modifiers"] = std::move(model["modifiers"]);
  for (Json& star : select["select_list"]) {
    if (star["class"] != "STAR") continue;
    if (const std::string owner = star["relation_name"]; owner.empty() || EqualsIgnoringCase(owner, alias))
      star["exclude_list"].push_back(kNumberColumn);
  }
  return true;
}

}  // namespace

bool KeepRowOrder(Json& tree, const std::function<int(const Json&)>& rank, SqlEngine& engine) {
  // The order inside an expression does not show.
  if (!tree.is_structured() || tree.contains("class") || Member(tree, "type") == "RECURSIVE_CTE_NODE") return false;
  bool has_changed = false;
  for (Json& part : tree) has_changed |= KeepRowOrder(part, rank, engine);
  return (Member(tree, "type") == "SELECT_NODE" && SortByArrival(tree, rank, engine)) || has_changed;
}

}  // namespace lakefeed
