#include "sql/incremental/binder.h"

#include <algorithm>

#include "base/text.h"
#include "sql/plan/functions.h"
#include "sql/plan/sql_tree.h"

namespace lakefeed::incremental {
namespace {

std::optional<ColumnId> OnlyOne(const std::vector<NamedColumn>& columns, const std::string& name) {
  std::optional<ColumnId> found;
  for (const NamedColumn& column : columns) {
    if (column.name != name) continue;
    if (found) throw NotUnderstood(fmt::format("has several columns called '{}'", name));
    found = column.column;
  }
  return found;
}

// The column that a dotted name starts with, and how many of its parts that takes.
std::optional<std::pair<ColumnId, size_t>> FindPath(const Scope& scope, const std::vector<std::string>& path) {
  for (const size_t qualifiers : {2, 1}) {
    for (const Scope::Table& table : scope.tables) {
      if (path.size() <= qualifiers || path[qualifiers - 1] != table.alias ||
          (qualifiers == 2 && path[0] != table.schema))
        continue;
      if (const auto column = OnlyOne(table.columns, path[qualifiers])) return std::pair(*column, qualifiers + 1);
    }
  }
  return scope.Find(path[0]).transform([](ColumnId column) { return std::pair(column, size_t{1}); });
}

bool IsFoundAround(const Scope& scope, const std::vector<std::string>& path) {
  return scope.outer != nullptr && (FindPath(*scope.outer, path) || IsFoundAround(*scope.outer, path));
}

}  // namespace

std::string Folded(const Json& name) { return FoldCase(name.get<std::string>()); }

bool IsAggregateCall(const Json& node) {
  return Member(node, "type") == "GROUPING_FUNCTION" ||
         (Member(node, "class") == "FUNCTION" && IsAggregateFunction(Folded(node["function_name"])));
}

std::optional<ColumnId> Scope::Find(const std::string& name) const { return OnlyOne(visible, name); }

Json Binder::Bind(Json expression) {
  BindNode(expression, false);
  return expression;
}

void Binder::AddAlias(const std::string& name, const Json& bound) {
  aliases_.emplace(name, bound);
  scope_.aliases.insert(name);
}

const Json* Binder::FindAlias(const std::string& name) const {
  if (aliases_.count(name) > 1) throw NotUnderstood(fmt::format("gives the alias '{}' twice", name));
  const auto found = aliases_.find(name);
  return found == aliases_.end() ? nullptr : &found->second;
}

void Binder::BindNode(Json& node, bool in_aggregate) {
  if (!node.is_structured()) return;
  const auto kind = MemberOr<std::string>(node, "class", "");
  if (kind == "CONSTANT") return;
  if (kind == "COLUMN_REF") return BindName(node, in_aggregate);
  if (kind == "FUNCTION") return BindCall(node, in_aggregate);
  if (kind == "COLLATE") throw NotUnderstood("has a collation");
  if (kind == "STAR") throw NotUnderstood("has COLUMNS, or a star inside an expression");
  if (kind == "POSITIONAL_REFERENCE" || kind == "PARAMETER") throw NotUnderstood("names a column by its position");
  if (kind == "SUBQUERY") {
    BindNode(node["child"], in_aggregate);
    subqueries_.push_back(resolve_(node["subquery"]["node"], scope_));
    node["subquery"] = subqueries_.size() - 1;
    return;
  }
  for (const auto& part : node.items()) {
    if (part.key() != "cast_type") BindNode(part.value(), in_aggregate);
  }
  if (Member(node, "type") != "OPERATOR_COALESCE" || node["children"].size() != 2) return;
  const auto merged = scope_.merged.find(
      {ColumnIn(node["children"][0]).value_or(kNoColumn), ColumnIn(node["children"][1]).value_or(kNoColumn)});
  if (merged == scope_.merged.end()) return;
  const Json alias = node["alias"];
  (node = ReferenceTo(merged->second))["alias"] = alias;
}

void Binder::BindCall(Json& call, bool in_aggregate) {
  const std::string name = Folded(call["function_name"]);
  if (HidesAggregate(name) || opaque_macros_.contains(name) || name == "alias")
    throw NotUnderstood(
        fmt::format("calls {}(), which may hide an aggregate, a subquery or a call such as now()", name));
  // What looks like a schema is the first argument, in a call such as name.lower().
  if (const std::string schema = Folded(call["schema"]);
      !schema.empty() && schema != "main" && schema != "pg_catalog") {
    Json receiver = ReferenceTo(0);
    receiver["column_names"] =
        call["catalog"] == "" ? Json::array({call["schema"]}) : Json::array({call["catalog"], call["schema"]});
    call["children"].insert(call["children"].begin(), std::move(receiver));
    call["schema"] = call["catalog"] = "";
  }
  in_aggregate |= IsAggregateFunction(name);
  for (Json& argument : call["children"]) {
    // A struct's members are named after the columns that they are made of.
    if (name == "struct_pack" && argument["alias"] == "" && argument.contains("column_names"))
      argument["alias"] = argument["column_names"].back();
    if (argument["class"] != "LAMBDA" || !TakesLambda(name)) {
      BindNode(argument, in_aggregate);
      continue;
    }
    const size_t outside = parameters_.size();
    AnyNode(argument["lhs"], [&](const Json& node) {
      if (node.contains("column_names")) parameters_.push_back(Folded(node["column_names"][0]));
      return false;
    });
    if (!ReadsOf(argument["lhs"]).empty()) throw NotUnderstood("has a name that lakefeed keeps for itself");
    BindNode(argument["expr"], in_aggregate);
    parameters_.resize(outside);
  }
  BindNode(call["filter"], in_aggregate);
  BindNode(call["order_bys"], in_aggregate);
}

void Binder::BindName(Json& node, bool in_aggregate) {
  Json& names = node["column_names"];
  std::vector<std::string> path;
  for (const Json& name : names) path.push_back(Folded(name));
  if (std::ranges::contains(parameters_, path[0])) return;
  auto found = FindPath(scope_, path);
  // Of a group, only the columns that it is grouped by can be meant.
  const bool is_ungrouped = found && grouping_ && !in_aggregate && !grouping_->first.contains(found->first);
  if (const Json* const alias = path.size() == 1 && (!found || is_ungrouped) ? FindAlias(path[0]) : nullptr) {
    if (found ? grouping_ && grouping_->second.contains(found->first) : IsFoundAround(scope_, path))
      throw NotUnderstood(fmt::format("has both an alias and a column called '{}'", path[0]));
    const Json own_alias = node["alias"];
    (node = *alias)["alias"] = own_alias;
    return;
  }
  for (const Scope* scope = &scope_; !found && scope != nullptr; scope = scope->outer) {
    found = FindPath(*scope, path);
    if (!found &&
        (scope->aliases.contains(path[0]) || std::ranges::contains(scope->tables, path.back(), &Scope::Table::alias)))
      throw NotUnderstood(fmt::format("uses '{}', a whole row or another query's alias, as a column", path[0]));
  }
  if (!found && path.size() == 1 && IsClockWord(path[0])) return;
  if (!found) throw NotUnderstood(fmt::format("names '{}', which is no plain column", Join(path, ".")));
  names.erase(names.begin(), names.begin() + static_cast<int64_t>(found->second));
  names.insert(names.begin(), NameOf(found->first));
}

}  // namespace lakefeed::incremental
