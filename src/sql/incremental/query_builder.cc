#include "sql/incremental/query_builder.h"

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/text.h"
#include "sql/plan/functions.h"
#include "sql/plan/sql_tree.h"

namespace lakefeed::incremental {
namespace {

constexpr size_t kColumnsMax = 50'000;
constexpr std::array kTimeUnits = {"second", "minute", "hour", "day", "week", "month", "quarter", "year"};

// The column that a bound name starts with. A lambda's parameter starts with none.
std::optional<ColumnId> ColumnNamedBy(const Json& node) {
  if (Member(node, "class") != "COLUMN_REF") return std::nullopt;
  std::optional<ColumnId> column;
  const std::string rest = WithColumnsRenamed(node["column_names"][0].get<std::string>(), [&](ColumnId found) {
    column = found;
    return "";
  });
  return rest.empty() ? column : std::nullopt;
}

Json SelectOf(Json item, Json table) {
  const Json select = {{"type", "SELECT_NODE"},
                       {"select_list", Json::array({std::move(item)})},
                       {"from_table", std::move(table)},
                       {"cte_map", {{"map", Json::array()}}},
                       {"aggregate_handling", "STANDARD_HANDLING"}};
  return {{"statements", Json::array({{{"node", select}}})}};
}

bool HasStruct(const Type& type) {
  return type.kind == TypeKind::kStruct || std::ranges::any_of(type.fields, HasStruct, &Field::type);
}

}  // namespace

Json ReferenceTo(ColumnId column) {
  return {
      {"class", "COLUMN_REF"}, {"type", "COLUMN_REF"}, {"alias", ""}, {"column_names", Json::array({NameOf(column)})}};
}

std::optional<ColumnId> ColumnIn(const Json& bound) {
  return Member(bound, "column_names").size() == 1 ? ColumnNamedBy(bound) : std::nullopt;
}

ColumnSet ReadsOf(const Json& bound) {
  ColumnSet reads;
  AnyNode(bound, [&](const Json& node) {
    if (const auto column = ColumnNamedBy(node)) reads.insert(*column);
    return false;
  });
  return reads;
}

bool IsVolatile(const Json& bound) {
  return AnyNode(bound, [](const Json& node) {
    const auto call = MemberOr<std::string>(node, "function_name", "");
    const Json& path = Member(node, "column_names");
    // With two arguments, age() does not read the clock.
    return (IsVolatileFunction(call) && (call != "age" || node["children"].size() == 1)) ||
           (path.size() == 1 && IsClockWord(FoldCase(path[0].get<std::string>())));
  });
}

std::vector<Json> ConjunctsOf(const Json& condition) {
  if (condition.is_null()) return {};
  if (condition["type"] != "CONJUNCTION_AND") return std::vector<Json>(1, condition);
  std::vector<Json> conjuncts;
  for (const Json& child : condition["children"]) conjuncts.append_range(ConjunctsOf(child));
  return conjuncts;
}

Rows InnerJoinOf(std::vector<Rows> inputs, std::vector<Condition> conditions) {
  for (size_t i = 0; inputs.size() > 1 && i < inputs.size(); ++i) {
    const auto own = std::ranges::stable_partition(conditions, [&](const Condition& condition) {
      return condition.test.reads.empty() || !Includes(inputs[i]->columns, condition.test.reads);
    });
    inputs[i] = InnerJoinOf({inputs[i]}, {std::from_range, own});
    conditions.erase(own.begin(), own.end());
  }
  if (inputs.size() == 1 && conditions.empty()) return inputs[0];
  return Make({.kind = Operator::Kind::kJoin, .inputs = std::move(inputs), .conditions = std::move(conditions)});
}

ColumnId QueryBuilder::NewColumn(std::string name, SqlType type) {
  if (columns_.size() == kColumnsMax) throw NotUnderstood("is too large to plan");
  columns_.push_back({.name = std::move(name), .type = std::move(type)});
  return static_cast<ColumnId>(columns_.size() - 1);
}

Expression QueryBuilder::Spell(const Json& bound) const {
  if (const auto column = ColumnIn(bound)) return {NameOf(*column), {*column}};
  if (AnyNode(bound, [](const Json& node) { return Member(node, "class") == "SUBQUERY"; }))
    throw NotUnderstood("has a subquery in a join's condition, a limit or the arguments of a table function");
  NoteShownStructs(bound, false);
  Json item = bound;
  item["alias"] = "";
  const std::string select = engine_.TextOf(SelectOf(std::move(item), {{"type", "EMPTY"}}));
  return {select.substr(select.find(' ') + 1), ReadsOf(bound), IsVolatile(bound)};
}

Expression QueryBuilder::SpellTable(Json bound) const {
  NoteShownStructs(bound, false);
  Expression table = {"", ReadsOf(bound), IsVolatile(bound)};
  Json tree = engine_.TreeOf("FROM t");
  tree["statements"][0]["node"]["from_table"] = std::move(bound);
  table.sql = engine_.TextOf(std::move(tree));
  return table;
}

std::optional<Type> QueryBuilder::TypeOfPath(const Json& bound) const {
  if (const auto column = ColumnIn(bound)) return columns_[*column].type.stored;
  const bool extracts = Member(bound, "type") == "STRUCT_EXTRACT" || Member(bound, "type") == "ARRAY_EXTRACT" ||
                        Member(bound, "function_name") == "struct_extract";
  const auto whole =
      extracts && Member(bound, "children").size() == 2 ? TypeOfPath(bound["children"][0]) : std::nullopt;
  if (!whole || !whole->is_nested()) return std::nullopt;
  if (whole->kind != TypeKind::kStruct) return whole->fields.back().type;
  const Json& name = Member(Member(bound["children"][1], "value"), "value");
  const auto member = name.is_string() ? whole->Named(name.get<std::string>()) : std::nullopt;
  return member ? std::optional(whole->fields[*member].type) : std::nullopt;
}

void QueryBuilder::NoteShownStructs(const Json& bound, bool is_shown) const {
  if (!bound.is_structured()) return;
  if (const auto type = TypeOfPath(bound)) {
    if (is_shown && HasStruct(*type)) shown_structs_ += type->ToString();
    return;
  }
  is_shown |= Member(bound, "class") == "CAST" || ShowsMembers(MemberOr<std::string>(bound, "function_name", ""));
  for (const Json& part : bound) NoteShownStructs(part, is_shown);
}

Condition QueryBuilder::ConditionOf(const Json& bound) const {
  const bool is_equality = bound["type"] == "COMPARE_EQUAL" || bound["type"] == "COMPARE_NOT_DISTINCT_FROM";
  const auto left = is_equality ? ColumnIn(bound["left"]) : std::nullopt;
  const auto right = is_equality ? ColumnIn(bound["right"]) : std::nullopt;
  return {Spell(bound), left && right ? std::vector{*left, *right} : std::vector<ColumnId>()};
}

Definition QueryBuilder::Define(const Json& bound, std::string name) {
  Definition made{.column = NewColumn(std::move(name)), .value = Spell(bound)};
  made.is_steady = !made.value.is_volatile;
  made.unnests = AnyNode(
      bound, [](const Json& node) { return IsUnnestFunction(MemberOr<std::string>(node, "function_name", "")); });
  columns_[made.column].is_null = bound["class"] == "CONSTANT" && bound["value"]["is_null"] == true;
  if (!ColumnIn(bound)) made.bucket = BucketOf(bound);
  return made;
}

std::optional<Bucket> QueryBuilder::BucketOf(const Json& bound) const {
  if (const auto column = ColumnIn(bound)) {
    const Type type = columns_[*column].type.stored.value_or(Type());
    if (!type.is_timestamp() && type.kind != TypeKind::kDate) return std::nullopt;
    // Where the clocks change, a bucket may start after a time that it holds, or last longer than usual.
    return is_utc_ ? Bucket{*column} : Bucket{*column, " - INTERVAL 1 DAY", " + INTERVAL 1 DAY"};
  }
  const auto call = MemberOr<std::string>(bound, "function_name", "");
  const Json& arguments = Member(bound, "children");
  std::string width;
  const bool is_date = bound["class"] == "CAST" && bound["cast_type"]["id"] == "DATE";
  if (!is_date && (bound["class"] != "FUNCTION" || arguments.size() != 2)) return std::nullopt;
  if (is_date) {
    width = "INTERVAL 1 DAY";
  } else if (call == "//") {
    const auto column = ColumnIn(arguments[0]);
    const Json& divisor = Member(Member(arguments[1], "value"), "value");
    if (!column || !columns_[*column].type.stored.value_or(Type()).is_integer() || !divisor.is_number_integer() ||
        divisor <= 0 || arguments[1]["value"]["type"]["id"] != "INTEGER")
      return std::nullopt;
    return Bucket{*column, fmt::format(" * {0} - {0}", divisor.get<int64_t>()),
                  fmt::format(" * {0} + {0}", divisor.get<int64_t>())};
  } else if (call == "time_bucket" && ReadsOf(arguments[0]).empty()) {
    width = fmt::format("CAST({} AS INTERVAL)", Spell(arguments[0]).sql);
  } else if (const Json& unit = Member(Member(arguments[0], "value"), "value");
             (call == "date_trunc" || call == "datetrunc") && unit.is_string() &&
             std::ranges::contains(kTimeUnits, FoldCase(unit.get<std::string>()))) {
    width = fmt::format("INTERVAL '1 {}'", unit.get<std::string>());
  } else {
    return std::nullopt;
  }
  auto bucket = BucketOf(is_date ? bound["child"] : arguments[1]);
  if (bucket) bucket->to_upper.insert(0, " + " + width);
  return bucket;
}

std::string QueryBuilder::NullOf(ColumnId column) const {
  return columns_[column].is_null ? "NULL" : fmt::format("CAST(NULL AS {})", columns_[column].type.name);
}

std::string QueryBuilder::NullsOf(const ColumnSet& columns) const {
  std::string query = "SELECT 1";
  for (const ColumnId column : columns) query += fmt::format(", {} AS {}", NullOf(column), NameOf(column));
  return query;
}

std::vector<SqlType> QueryBuilder::TypesOf(const std::vector<std::string>& items, const ColumnSet& reads,
                                           const std::string& rest) const {
  std::vector<SqlType> types =
      engine_.TypesOf(fmt::format("SELECT {} FROM ({}) {}", Join(items, ", "), NullsOf(reads), rest));
  if (types.size() != items.size()) throw NotUnderstood("unnests a struct");
  return types;
}

Rows QueryBuilder::Typed(Operator made) {
  std::vector<std::string> items;
  ColumnSet reads;
  for (const Definition& definition : made.definitions) {
    items.push_back(definition.value.sql);
    reads.insert_range(definition.value.reads);
  }
  const bool groups = made.kind == Operator::Kind::kAggregate && !made.keys.empty();
  if (groups) reads.insert_range(made.keys);
  const auto types =
      items.empty() ? std::vector<SqlType>() : TypesOf(items, reads, groups ? "GROUP BY " + NamesOf(made.keys) : "");
  for (size_t i = 0; i < types.size(); ++i) columns_[made.definitions[i].column].type = types[i];
  return Make(std::move(made));
}

}  // namespace lakefeed::incremental
