#include "sql/plan/input_order.h"

#include <algorithm>
#include <span>

#include "base/json.h"
#include "sql/plan/sql_tree.h"
#include "sql/sql_text.h"

namespace lakefeed {
namespace {

constexpr std::string_view kOrderedAggregates[] = {"first",     "last",       "any_value",    "arbitrary", "list",
                                                   "array_agg", "string_agg", "group_concat", "listagg"};
// DuckDB's own macros that call one of kOrderedAggregates, and take no ORDER BY.
constexpr std::string_view kOrderedMacros[] = {"json_group_array", "json_group_object"};
// Of rows that tie, these take the first that they meet.
constexpr std::string_view kGreatestPickers[] = {"arg_max", "argmax", "max_by", "arg_max_null"};
constexpr std::string_view kLeastPickers[] = {"arg_min", "argmin", "min_by", "arg_min_null"};
// These go by a row's place in its partition, and not by its peers or its frame.
constexpr std::string_view kCountingWindows[] = {"WINDOW_ROW_NUMBER", "WINDOW_NTILE", "WINDOW_LAG", "WINDOW_LEAD"};
constexpr std::string_view kPickingWindows[] = {"WINDOW_FIRST_VALUE", "WINDOW_LAST_VALUE", "WINDOW_NTH_VALUE"};

bool IsNameAmong(const Json& name, std::span<const std::string_view> names) {
  return name.is_string() && std::ranges::contains(names, name.get_ref<const std::string&>());
}

bool IsOrderedAggregate(const Json& node) {
  return IsNameAmong(Member(node, "function_name"), kOrderedAggregates) && node["distinct"] == false;
}

// Whether a window function goes by the positions of rows. If so, its ORDER BY may grow by keys that break its ties,
// and only results that were undefined change.
bool CountsRows(const Json& window) {
  const auto is_in_rows = [&](const char* bound) { return window[bound].get<std::string>().ends_with("_ROWS"); };
  const bool has_frame = window["type"] == "WINDOW_AGGREGATE" || IsNameAmong(window["type"], kPickingWindows);
  return IsNameAmong(window["type"], kCountingWindows) ||
         (has_frame && (is_in_rows("start") || is_in_rows("end")) && window["exclude_clause"] == "NO_OTHER");
}

// In the direction of the last key, so that the newest row comes first where the greatest does.
void BreakTies(Json& orders, const Json& expressions) {
  const bool is_descending = !orders.empty() && orders.back()["type"] == "DESCENDING";
  for (const Json& expression : expressions) orders.push_back(OrderBy(expression, is_descending));
}

}  // namespace

void OrderFunctionsBy(Json& select, const Json& of_rows, const Json& of_results) {
  VisitExpressions(select, [&](Json& node) {
    if (node["class"] == "FUNCTION" && IsOrderedAggregate(node)) BreakTies(node["order_bys"]["orders"], of_rows);
    const bool picks_greatest = IsNameAmong(Member(node, "function_name"), kGreatestPickers);
    if (node["class"] == "FUNCTION" && (picks_greatest || IsNameAmong(node["function_name"], kLeastPickers)) &&
        node["distinct"] == false) {
      for (const Json& arrival : of_rows) node["order_bys"]["orders"].push_back(OrderBy(arrival, picks_greatest));
    }
    if (node["class"] != "WINDOW") return;
    if (CountsRows(node)) {
      BreakTies(node["orders"], of_results);
    } else if (IsNameAmong(node["type"], kPickingWindows)) {
      if (node["arg_orders"].empty()) node["arg_orders"] = node["orders"];
      BreakTies(node["arg_orders"], of_results);
    }
  });
}

bool RestsOnInputOrder(const Json& tree) {
  return AnyNode(tree, [](const Json& node) {
    if (Member(node, "class") == "FUNCTION") {
      return (IsOrderedAggregate(node) && node["order_bys"]["orders"].empty()) ||
             IsNameAmong(node["function_name"], kOrderedMacros);
    }
    if (Member(node, "class") == "WINDOW") {
      return node["orders"].empty() && node["arg_orders"].empty() &&
             (CountsRows(node) || IsNameAmong(node["type"], kPickingWindows) || IsOrderedAggregate(node));
    }
    const bool picks_rows =
        !ModifierOf(node, "LIMIT").is_null() || !Member(ModifierOf(node, "DISTINCT"), "distinct_on_targets").empty();
    return (picks_rows && ModifierOf(node, "ORDER").is_null()) || Member(node, "ref_type") == "POSITIONAL";
  });
}

bool MayHaveTies(const Json& tree) {
  return RestsOnInputOrder(tree) || AnyNode(tree, [](const Json& node) {
           const Json& call = Member(node, "function_name");
           return Member(node, "class") == "WINDOW" || IsOrderedAggregate(node) ||
                  IsNameAmong(call, kGreatestPickers) || IsNameAmong(call, kLeastPickers) ||
                  !ModifierOf(node, "LIMIT").is_null() || !Member(node, "distinct_on_targets").empty();
         });
}

bool MayRestOnInputOrder(std::string_view statement) {
  return std::ranges::any_of(Tokenize(statement), [](const SqlToken& token) {
    const std::string name = token.Name();
    return std::ranges::contains(kOrderedAggregates, name) || std::ranges::contains(kOrderedMacros, name) ||
           token.Is("over") || token.Is("limit") || token.Is("distinct") || token.Is("positional");
  });
}

}  // namespace lakefeed
