#include "sql/incremental/select_resolver.h"

#include <algorithm>
#include <array>

#include "sql/plan/sql_tree.h"

namespace lakefeed::incremental {
namespace {

using Kind = Operator::Kind;

// Aggregates whose result depends neither on the order of the rows nor on how they are shared among threads.
constexpr std::array kExactAggregates = {"count",   "count_star", "count_if",     "countif", "min",
                                         "max",     "bool_and",   "bool_or",      "bit_and", "bit_or",
                                         "bit_xor", "median",     "quantile_disc"};

// Text that is equal for equal bound expressions.
std::string KeyOf(Json bound) {
  bound["alias"] = "";
  return DumpJson(bound);
}

bool HasSubquery(const Json& bound) {
  return AnyNode(bound, [](const Json& node) { return Member(node, "class") == "SUBQUERY"; });
}

// Replaces the outermost expressions for which `column_for` has a column.
void Substitute(Json& tree, const std::function<std::optional<ColumnId>(Json&)>& column_for) {
  if (!tree.is_structured() || Member(tree, "class") == "CONSTANT") return;
  if (const auto column = tree.contains("class") ? column_for(tree) : std::nullopt) {
    const Json alias = tree["alias"];
    (tree = ReferenceTo(*column))["alias"] = alias;
    return;
  }
  for (const auto& part : tree.items()) {
    if (part.key() != "cast_type") Substitute(part.value(), column_for);
  }
}

std::string ComparisonOf(const Json& type) {
  static const std::map<std::string, std::string> kSigns = {
      {"COMPARE_EQUAL", "="},       {"COMPARE_NOTEQUAL", "<>"},          {"COMPARE_LESSTHAN", "<"},
      {"COMPARE_GREATERTHAN", ">"}, {"COMPARE_LESSTHANOREQUALTO", "<="}, {"COMPARE_GREATERTHANOREQUALTO", ">="}};
  const auto sign = kSigns.find(type);
  if (sign == kSigns.end()) throw NotUnderstood("compares with a subquery in an unusual way");
  return sign->second;
}

class SelectResolver {
 public:
  SelectResolver(const Json& select, FromClause from, const SubqueryResolver& resolve,
                 const std::set<std::string>& opaque_macros, QueryBuilder& builder)
      : select_(select), from_(std::move(from)), builder_(builder), binder_(from_.scope, resolve, opaque_macros) {}

  Resolved Resolve() {
    for (const Json& item : select_["select_list"]) item["class"] == "STAR" ? ExpandStar(item) : AddItem(item);
    rows_ = Filtered(from_.inputs, from_.conditions, binder_.Bind(select_["where_clause"]));
    const std::vector<Json> groups = BindGroups();
    const bool is_grouped = !groups.empty() || !select_["group_sets"].empty() || !select_["having"].is_null() ||
                            AnyNode(later_["items"], IsAggregateCall);
    if (is_grouped) TellBinderOf(groups);
    later_["having"] = binder_.Bind(select_["having"]);
    later_["qualify"] = binder_.Bind(select_["qualify"]);
    BindModifiers();
    if (is_grouped || AnyNode(later_, IsAggregateCall)) Aggregate(groups);
    rows_ = Filtered({rows_}, {}, later_["having"]);
    AddWindows();
    rows_ = Filtered({rows_}, {}, later_["qualify"]);
    return Project();
  }

 private:
  // The columns that an operator computes, each once.
  struct Computed {
    Operator made;
    std::map<std::string, ColumnId> known = {};  // by KeyOf

    std::optional<ColumnId> Find(const Json& bound) const {
      const auto found = known.empty() ? known.end() : known.find(KeyOf(bound));
      return found == known.end() ? std::nullopt : std::optional(found->second);
    }
  };

  void AddBound(std::string name, Json bound, bool is_alias) {
    bound["alias"] = "";
    if (is_alias) binder_.AddAlias(name, bound);
    names_.push_back(std::move(name));
    later_["items"].push_back(std::move(bound));
  }

  void AddItem(const Json& item) {
    const bool is_alias = item["alias"] != "";
    const bool is_column = item.contains("column_names");
    AddBound(is_alias ? Folded(item["alias"]) : (is_column ? Folded(item["column_names"].back()) : ""),
             binder_.Bind(item), is_alias);
  }

  void ExpandStar(const Json& star) {
    if (star["columns"] == true || !Member(star, "expr").is_null()) throw NotUnderstood("has COLUMNS");
    const std::string owner = Folded(star["relation_name"]);
    const auto table = std::ranges::find(from_.scope.tables, owner, &Scope::Table::alias);
    if (!owner.empty() && table == from_.scope.tables.end()) throw NotUnderstood("has a star over a struct");
    for (const NamedColumn& column : owner.empty() ? from_.scope.visible : table->columns) {
      const auto names_it = [&](const Json& entry) {
        const Json& name = entry.contains("key") ? entry["key"] : entry;
        if (name.is_string()) return Folded(name) == column.name;
        if (Folded(name["column"]) != column.name) return false;
        if (name["table"] != "" && column.table.empty()) throw NotUnderstood("excludes a column of USING by its table");
        return name["table"] == "" || Folded(name["table"]) == column.table;
      };
      const auto entry_in = [&](const char* list) {
        const Json& entries = Member(star, list);
        const auto found = std::find_if(entries.begin(), entries.end(), names_it);
        return found == entries.end() ? nullptr : &*found;
      };
      if (entry_in("exclude_list") != nullptr || entry_in("qualified_exclude_list") != nullptr) continue;
      const Json* const replaced = entry_in("replace_list");
      const Json* const renamed = entry_in("rename_list");
      AddBound(renamed != nullptr ? Folded((*renamed)["value"]) : column.name,
               replaced != nullptr ? binder_.Bind((*replaced)["value"]) : ReferenceTo(column.column),
               replaced != nullptr || renamed != nullptr);
    }
  }

  // The item of the SELECT list that a number stands for, if the expression is one.
  const Json* ItemAt(const Json& expression) {
    const Json& number =
        expression["class"] == "CONSTANT" ? Member(expression["value"], "value") : Member(expression, "index");
    if (!number.is_number_integer()) return nullptr;
    if (number < 1 || number > names_.size() ||
        (expression["class"] == "CONSTANT" && expression["value"]["type"]["id"] != "INTEGER"))
      throw NotUnderstood("groups or orders by a constant");
    return &later_["items"][number.get<size_t>() - 1];
  }

  std::vector<Json> BindGroups() {
    std::vector<Json> groups;
    for (const Json& group : select_["group_expressions"]) {
      const Json* const item = ItemAt(group);
      groups.push_back(item != nullptr ? *item : binder_.Bind(group));
    }
    if (select_["aggregate_handling"] == "STANDARD_HANDLING") return groups;
    for (const Json& item : later_["items"]) {
      if (AnyNode(item, IsAggregateCall) || (ReadsOf(item).empty() && !HasSubquery(item))) continue;
      if (Common(ReadsOf(item), rows_->columns).empty()) throw NotUnderstood("has GROUP BY ALL beside a subquery");
      groups.push_back(item);
    }
    if (groups.empty() && !AnyNode(later_["items"], IsAggregateCall)) throw NotUnderstood("groups by nothing");
    return groups;
  }

  void TellBinderOf(const std::vector<Json>& groups) {
    ColumnSet keys;
    ColumnSet read;
    for (const Json& group : groups) {
      if (const auto column = ColumnIn(group)) keys.insert(*column);
      read.insert_range(ReadsOf(group));
    }
    binder_.Group(std::move(keys), std::move(read));
  }

  // In ORDER BY and DISTINCT ON, a name that stands alone means an alias before it means a column.
  Json BindSortKey(const Json& key) {
    if (const Json* const item = ItemAt(key)) return *item;
    if (Member(key, "column_names").size() != 1) return binder_.Bind(key);
    const std::string name = Folded(key["column_names"][0]);
    if (const Json* const alias = binder_.FindAlias(name)) return *alias;
    const auto named = std::ranges::find(names_, name);
    if (named == names_.end()) return binder_.Bind(key);
    const Json& item = later_["items"][named - names_.begin()];
    const auto is_it = [&](const NamedColumn& column) {
      return column.name == name && ColumnIn(item) == column.column;
    };
    if (std::ranges::count(names_, name) > 1 || (std::ranges::contains(from_.scope.visible, name, &NamedColumn::name) &&
                                                 std::ranges::none_of(from_.scope.visible, is_it)))
      throw NotUnderstood(fmt::format("orders by '{}', which could be several things", name));
    return item;
  }

  void BindModifiers() {
    for (const Json& key : Member(ModifierOf(select_, "DISTINCT"), "distinct_on_targets"))
      later_["distinct_on"].push_back(BindSortKey(key));
    for (const Json& order : Member(ModifierOf(select_, "ORDER"), "orders")) {
      const Json& key = order["expression"];
      const bool is_all = key["class"] == "STAR" && Member(key, "expr").is_null() && key["exclude_list"].empty();
      for (const Json& bound : is_all ? later_["items"] : Json::array({BindSortKey(key)})) {
        later_["orders"].push_back(bound);
        directions_.push_back(DirectionOf(order));
      }
    }
  }

  // Joins a subquery to the rows. As a condition it gives no column; `is_negated` is only for that.
  void AddSubquery(const Json& bound, std::optional<ColumnId> result, bool is_negated) {
    const Resolved& query = binder_.subqueries().at(bound["subquery"].get<size_t>());
    if (!joined_.emplace(bound["subquery"], result.value_or(kNoColumn)).second)
      throw NotUnderstood("uses a subquery in several clauses");
    Operator made{.kind = Kind::kSubquery};
    if (bound["subquery_type"] == "EXISTS") {
      made.clause = {is_negated ? "NOT EXISTS" : "EXISTS"};
    } else {
      for (const NamedColumn& output : query.outputs) made.keys.push_back(output.column);
    }
    if (bound["subquery_type"] == "ANY") {
      made.clause = builder_.Spell(bound["child"]);
      made.clause.sql = fmt::format("({}) {} ANY", made.clause.sql, ComparisonOf(bound["comparison_type"]));
      const auto operand = bound["comparison_type"] == "COMPARE_EQUAL" ? ColumnIn(bound["child"]) : std::nullopt;
      if (operand && !result && made.keys.size() == 1) made.conditions.push_back({{}, {*operand, made.keys[0]}});
    }
    if (result) {
      made.definitions.push_back({*result});
      builder_.columns()[*result].type = bound["subquery_type"] == "SCALAR" ? builder_.columns()[made.keys.at(0)].type
                                                                            : SqlType{"BOOLEAN", Type{TypeKind::kBool}};
    }
    made.inputs = {rows_, query.rows};
    rows_ = Make(std::move(made));
  }

  // Replaces the subqueries of an expression by columns, which are joined to the rows.
  Json WithoutSubqueries(Json bound) {
    VisitTree(bound, [&](Json& node) {
      if (Member(node, "class") != "SUBQUERY") return;
      const auto known = joined_.find(node["subquery"].get<size_t>());
      const bool is_there = known != joined_.end() && rows_->columns.contains(known->second);
      const ColumnId column = is_there ? known->second : builder_.NewColumn("a subquery");
      if (!is_there) AddSubquery(node, column, false);
      const Json alias = node["alias"];
      (node = ReferenceTo(column))["alias"] = alias;
    });
    return bound;
  }

  Rows Filtered(std::vector<Rows> inputs, std::vector<Condition> conditions, const Json& bound) {
    std::vector<Json> conjuncts = ConjunctsOf(bound);
    std::erase_if(conjuncts, [&](const Json& conjunct) {
      if (!HasSubquery(conjunct)) conditions.push_back(builder_.ConditionOf(conjunct));
      return !HasSubquery(conjunct);
    });
    rows_ = InnerJoinOf(std::move(inputs), std::move(conditions));
    for (const Json& conjunct : conjuncts) {
      const bool is_negated = conjunct["type"] == "OPERATOR_NOT";
      const Json& test = is_negated ? conjunct["children"][0] : conjunct;
      const Json& sort = Member(test, "subquery_type");
      if (sort == "EXISTS" || (sort == "ANY" && !is_negated)) {
        AddSubquery(test, std::nullopt, is_negated);
      } else {
        const Condition condition = builder_.ConditionOf(WithoutSubqueries(conjunct));
        rows_ = InnerJoinOf({rows_}, {condition});
      }
    }
    return rows_;
  }

  // The column that holds an expression's value: one of the rows, or else one that `computed` adds.
  ColumnId ColumnFor(const Json& bound, const std::string& name, Computed& computed) {
    const Json plain = WithoutSubqueries(bound);
    if (const auto column = ColumnIn(plain); column && rows_->columns.contains(*column)) return *column;
    if (const auto column = computed.Find(bound); column && !IsVolatile(bound)) return *column;
    const ColumnId column = computed.made.definitions.emplace_back(builder_.Define(plain, name)).column;
    if (name.empty()) builder_.columns()[column].name = "an expression";
    return computed.known[KeyOf(bound)] = column;
  }

  // The name that the SELECT list gives an expression, if any.
  std::string NameFor(const Json& bound) {
    const Json& items = later_["items"];
    const auto item = std::find(items.begin(), items.end(), bound);
    return item == items.end() ? "" : names_[item - items.begin()];
  }

  void Stack(Computed& computed) {
    if (computed.made.kind != Kind::kAggregate && computed.made.definitions.empty()) return;
    computed.made.inputs = {rows_};
    rows_ = builder_.Typed(computed.made);
  }

  void Aggregate(const std::vector<Json>& groups) {
    Computed before{{.kind = Kind::kExtend}};
    Computed aggregate{{.kind = Kind::kAggregate}};
    std::vector<ColumnId> keys;
    Computed grouped{};
    const Json& sets = select_["group_sets"];
    for (const Json& group : groups) {
      keys.push_back(ColumnFor(group, NameFor(group), before));
      if (!std::ranges::contains(aggregate.made.keys, keys.back())) aggregate.made.keys.push_back(keys.back());
      // A constant stays one, since some functions need it so.
      const bool is_constant = ReadsOf(group).empty() && !HasSubquery(group) && !before.made.definitions.empty() &&
                               !before.made.definitions.back().unnests;
      if (is_constant && sets.size() > 1) throw NotUnderstood("has a constant in a grouping set");
      if (!is_constant) grouped.known[KeyOf(group)] = keys.back();
    }
    for (size_t i = 0; sets.size() > 1 && i < sets.size(); ++i) {
      ColumnSet set;
      for (const Json& index : sets[i]) set.insert(keys.at(index));
      aggregate.made.sets.emplace_back(std::from_range, set);
    }
    if (sets.size() > 1 && aggregate.made.keys.size() != keys.size())
      throw NotUnderstood("has a key twice in its grouping sets");
    Substitute(later_, [&](Json& node) {
      if (const auto key = grouped.Find(node)) return key;
      if (!IsAggregateCall(node)) return std::optional<ColumnId>();
      if (node["class"] != "FUNCTION") Substitute(node["children"], [&](const Json& key) { return grouped.Find(key); });
      return std::optional(AddAggregate(node, aggregate, before));
    });
    Stack(before);
    Stack(aggregate);
    for (Definition& made : aggregate.made.definitions) {
      const bool is_exact_sum = made.name == "sum" && builder_.columns()[made.column].can_be_key();
      made.is_steady |= is_exact_sum;
    }
    rows_ = Make(std::move(aggregate.made));
  }

  ColumnId AddAggregate(const Json& call, Computed& aggregate, const Computed& before) {
    if (const auto known = aggregate.Find(call)) return *known;
    const auto function = MemberOr<std::string>(call, "function_name", "grouping");
    const ColumnId column = ColumnFor(call, function, aggregate);
    Definition& made = aggregate.made.definitions.back();
    const auto is_own = [&](ColumnId read) {
      return rows_->columns.contains(read) || std::ranges::contains(before.made.definitions, read, &Definition::column);
    };
    if (!made.value.reads.empty() && std::ranges::none_of(made.value.reads, is_own))
      throw NotUnderstood("has a subquery that aggregates the rows of the query around it");
    made.is_steady = std::ranges::contains(kExactAggregates, function);
    if (Member(call, "distinct") == false && call["order_bys"]["orders"].empty() && call["children"].size() <= 1 &&
        call["export_state"] == false)
      made.name = function;
    return column;
  }

  void AddWindows() {
    Computed before{{.kind = Kind::kExtend}};
    Computed windows{{.kind = Kind::kWindow}};
    std::optional<ColumnSet> common;
    Substitute(later_, [&](Json& node) -> std::optional<ColumnId> {
      if (node["class"] != "WINDOW") return std::nullopt;
      ColumnSet partition;
      for (Json& key : node["partitions"]) {
        const ColumnId column = ColumnFor(key, NameFor(key), before);
        if (ReadsOf(key).empty() && !HasSubquery(key)) before.known.erase(KeyOf(key));
        partition.insert(column);
        key = ReferenceTo(column);
      }
      common = Common(common.value_or(partition), partition);
      return ColumnFor(node, node["function_name"], windows);
    });
    Substitute(later_, [&](const Json& node) { return before.Find(node); });
    windows.made.keys = {std::from_range, common.value_or(ColumnSet())};
    for (Definition& made : windows.made.definitions) made.is_steady = false;
    Stack(before);
    Stack(windows);
  }

  Resolved Project() {
    Computed extend{{.kind = Kind::kExtend}};
    Resolved result;
    for (size_t i = 0; i < names_.size(); ++i)
      result.outputs.push_back({names_[i], ColumnFor(later_["items"][i], names_[i], extend)});
    Operator distinct_on{.kind = Kind::kDistinctOn};
    for (const Json& key : later_["distinct_on"]) distinct_on.keys.push_back(ColumnFor(key, "", extend));
    for (size_t i = 0; i < directions_.size(); ++i) {
      const ColumnId column = ColumnFor(later_["orders"][i], "", extend);
      result.order.sql += fmt::format("{}{}{}", i == 0 ? "ORDER BY " : ", ", NameOf(column), directions_[i]);
      result.order.reads.insert(column);
    }
    Stack(extend);
    result.rows = rows_;
    const bool has_picked = !distinct_on.keys.empty();
    if (has_picked) {
      distinct_on.inputs = {rows_};
      distinct_on.clause = result.order;
      result.rows = Make(std::move(distinct_on));
    } else if (!ModifierOf(select_, "DISTINCT").is_null()) {
      result.rows = DistinctRows(result);
    }
    if (const Json& limit = ModifierOf(select_, "LIMIT"); !limit.is_null()) {
      result.rows = Make({.kind = Kind::kLimit, .inputs = {result.rows}, .clause = LimitOf(limit, result.order)});
    }
    if (!Includes(result.rows->columns, result.order.reads)) result.order = {};
    return result;
  }

  Expression LimitOf(const Json& limit, Expression clause) {
    if (limit["type"] != "LIMIT_MODIFIER") throw NotUnderstood("has a LIMIT in percent");
    for (const char* const word : {"limit", "offset"}) {
      if (Member(limit, word).is_null()) continue;
      const Expression count = builder_.Spell(binder_.Bind(limit[word]));
      clause.sql += fmt::format(" {} {}", word, count.sql);
      clause.reads.insert_range(count.reads);
      clause.is_volatile |= count.is_volatile;
    }
    return clause;
  }

  const Json& select_;
  FromClause from_;
  QueryBuilder& builder_;
  Binder binder_;
  Rows rows_;
  // The bound expressions that are computed after any grouping, by clause.
  Json later_ = {{"items", Json::array()}, {"distinct_on", Json::array()}, {"orders", Json::array()}};
  std::vector<std::string> names_;       // of the items
  std::vector<std::string> directions_;  // of the orders
  std::map<size_t, ColumnId> joined_;    // the column of each subquery that has been joined to the rows
};

}  // namespace

Resolved ResolveSelect(const Json& select, FromClause from, const SubqueryResolver& resolve,
                       const std::set<std::string>& opaque_macros, QueryBuilder& builder) {
  return SelectResolver(select, std::move(from), resolve, opaque_macros, builder).Resolve();
}

Rows DistinctRows(const Resolved& query) {
  ColumnSet keys;
  for (const NamedColumn& output : query.outputs) keys.insert(output.column);
  return Make({.kind = Kind::kAggregate, .inputs = {query.rows}, .keys = {std::from_range, keys}, .is_distinct = true});
}

}  // namespace lakefeed::incremental
