#include "sql/incremental/resolver.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "sql/incremental/select_resolver.h"
#include "sql/plan/functions.h"
#include "sql/plan/input_order.h"
#include "sql/plan/sql_tree.h"
#include "sql/sql_text.h"

namespace lakefeed::incremental {
namespace {

using Kind = Operator::Kind;

// A common table expression, which leads to those that are in scope where it is defined.
struct CommonTable {
  const Json* entry;
  std::shared_ptr<const CommonTable> earlier;
  const Scope* outer;
  bool is_read_twice;
};
using CommonTables = std::shared_ptr<const CommonTable>;

Condition Comparing(ColumnId left, const char* sign, ColumnId right) {
  return {{fmt::format("{} {} {}", NameOf(left), sign, NameOf(right)), {left, right}},
          *sign == '=' ? std::vector{left, right} : std::vector<ColumnId>()};
}

class QueryResolver {
 public:
  QueryResolver(const SourceNames& sources, const std::set<std::string>& opaque_macros, QueryBuilder& builder)
      : sources_(sources), opaque_macros_(opaque_macros), builder_(builder) {}

  Resolved Query(const Json& query, const Scope* outer, CommonTables common) {
    for (const Json& entry : query["cte_map"]["map"]) {
      int reads = 0;
      AnyNode(query, [&](const Json& node) {
        return node.contains("table_name") && Folded(node["table_name"]) == Folded(entry["key"]) && ++reads > 1;
      });
      common = std::make_shared<CommonTable>(&entry, common, outer, reads > 1);
    }
    if (query["type"] == "SET_OPERATION_NODE") return SetOperation(query, outer, common);
    if (query["type"] != "SELECT_NODE") throw NotUnderstood("has a recursive query");
    if (!query["sample"].is_null()) throw NotUnderstood("takes a sample");
    return ResolveSelect(query, From(query["from_table"], outer, common), SubqueriesIn(common), opaque_macros_,
                         builder_);
  }

  bool has_inner_order() const { return has_inner_order_; }

 private:
  Resolved Inner(const Json& query, const Scope* outer, const CommonTables& common) {
    Resolved resolved = Query(query, outer, common);
    has_inner_order_ |= !resolved.order.sql.empty() && resolved.rows->kind != Kind::kDistinctOn;
    return resolved;
  }

  SubqueryResolver SubqueriesIn(const CommonTables& common) {
    return [this, common](const Json& query, const Scope& outer) { return Inner(query, &outer, common); };
  }

  Resolved SetOperation(const Json& query, const Scope* outer, const CommonTables& common) {
    const Resolved left = Inner(query["left"], outer, common);
    const Resolved right = Inner(query["right"], outer, common);
    const std::string operation = query["setop_type"];
    const bool is_union = operation.starts_with("UNION");
    Operator made{.kind = Kind::kSetOperation,
                  .inputs = {left.rows, right.rows},
                  .clause = {is_union ? "UNION ALL" : operation + (query["setop_all"] == true ? " ALL" : "")}};
    Resolved result{.outputs = Align(left.outputs, right.outputs, operation == "UNION_BY_NAME", made.definitions)};
    std::array<std::vector<std::string>, 2> nulls;
    for (const Definition& column : made.definitions) {
      for (size_t side = 0; side < 2; ++side)
        nulls[side].push_back(column.origins[side] == kNoColumn ? "NULL" : builder_.NullOf(column.origins[side]));
    }
    const std::vector<SqlType> types = builder_.TypesOf(nulls[0], {}, "UNION ALL SELECT " + Join(nulls[1], ", "));
    for (size_t i = 0; i < types.size(); ++i) {
      Column& column = builder_.columns()[made.definitions[i].column];
      column.type = types[i];
      column.is_null = nulls[0][i] == "NULL" && nulls[1][i] == "NULL";
      made.definitions[i].name = types[i].name;
      for (ColumnId& origin : made.definitions[i].origins) {
        if (origin != kNoColumn && builder_.columns()[origin].is_null) origin = kNoColumn;
      }
    }
    result.rows = Make(std::move(made));
    if (is_union && query["setop_all"] == false) result.rows = DistinctRows(result);
    if (query["modifiers"].empty()) return result;
    // ORDER BY and LIMIT then act as they would on a SELECT of all its columns.
    Json select = builder_.engine().TreeOf("FROM t")["statements"][0]["node"];
    select["modifiers"] = query["modifiers"];
    return ResolveSelect(select, Table(result, Json::object(), outer), SubqueriesIn(common), opaque_macros_, builder_);
  }

  // Makes the columns of a set operation.
  std::vector<NamedColumn> Align(const std::vector<NamedColumn>& left, const std::vector<NamedColumn>& right,
                                 bool by_name, std::vector<Definition>& definitions) {
    std::vector<NamedColumn> outputs;
    const auto add = [&](const std::string& name, ColumnId origin) {
      outputs.push_back({name, builder_.NewColumn(name)});
      definitions.push_back({.column = outputs.back().column, .origins = {origin, kNoColumn}});
    };
    for (const NamedColumn& column : left) add(column.name, column.column);
    if (by_name ? std::ranges::contains(left, "", &NamedColumn::name) ||
                      std::ranges::contains(right, "", &NamedColumn::name)
                : left.size() != right.size())
      throw NotUnderstood("unites columns that have no names");
    for (size_t i = 0; i < right.size(); ++i) {
      const size_t place =
          by_name ? std::ranges::find(outputs, right[i].name, &NamedColumn::name) - outputs.begin() : i;
      if (place == outputs.size()) add(right[i].name, kNoColumn);
      definitions[place].origins[1] = right[i].column;
    }
    return outputs;
  }

  // Makes a query's result a table of a FROM clause, under the alias and the names that `item` gives.
  static FromClause Table(Resolved query, const Json& item, const Scope* outer, std::string schema = "") {
    const std::string alias = item.contains("alias") ? FoldCase(AliasOf(item)) : "";
    Rename(query.outputs, Member(item, "column_name_alias"));
    std::set<std::string> taken;
    for (NamedColumn& column : query.outputs) {
      column.table = alias;
      // DuckDB numbers a name that comes again.
      const std::string name = column.name;
      for (int number = 1; !name.empty() && !taken.insert(column.name).second; ++number)
        column.name = fmt::format("{}_{}", name, number);
    }
    return {{query.rows}, {}, {outer, {{std::move(schema), alias, query.outputs}}, query.outputs}};
  }

  static void Rename(std::vector<NamedColumn>& columns, const Json& names) {
    for (size_t i = 0; i < std::min(columns.size(), names.size()); ++i) columns[i].name = Folded(names[i]);
  }

  FromClause From(const Json& item, const Scope* outer, const CommonTables& common) {
    if (!Member(item, "sample").is_null() || !Member(item, "at_clause").is_null())
      throw NotUnderstood("takes a sample");
    if (item["type"] == "JOIN") return JoinOf(item, outer, common);
    if (item["type"] == "SUBQUERY") return Table(Inner(item["subquery"]["node"], outer, common), item, outer);
    if (item["type"] == "BASE_TABLE") return Named(item, outer, common);
    if (item["type"] == "TABLE_FUNCTION" || item["type"] == "EXPRESSION_LIST") return Constant(item, outer, common);
    if (item["type"] != "EMPTY") throw NotUnderstood("has a PIVOT, an UNPIVOT or a DESCRIBE");
    const ColumnId one = builder_.NewColumn("one", {"INTEGER", Type{TypeKind::kInt32}});
    return {{Make({.kind = Kind::kConstant, .definitions = {{one}}, .clause = {"SELECT 1"}})}, {}, {outer}};
  }

  FromClause Named(const Json& item, const Scope* outer, const CommonTables& common) {
    for (const CommonTable* table = common.get(); table != nullptr && item["schema_name"] == "";
         table = table->earlier.get()) {
      if (Folded((*table->entry)["key"]) != Folded(item["table_name"])) continue;
      const Json& value = (*table->entry)["value"];
      Resolved query = Inner(value["query"]["node"], table->outer, table->earlier);
      Rename(query.outputs, value["aliases"]);
      // With all their columns, the copies of a query make equal steps, which are kept once. Ties then fall the same
      // way for all who read it.
      if (table->is_read_twice && !query.rows->is_steady) {
        Operator fence{.kind = Kind::kExtend, .inputs = {query.rows}};
        for (const NamedColumn& output : query.outputs) fence.keys.push_back(output.column);
        query.rows = Make(std::move(fence));
      }
      return Table(std::move(query), item, outer);
    }
    const SqlName name = TableNamedBy(item, {}).value_or(SqlName());
    const auto source = sources_.find(name);
    if (source == sources_.end()) throw NotUnderstood(fmt::format("reads '{}', which is no source", name.table));
    const std::string schema = name.schema.empty() ? "main" : name.schema;
    return Table(Scan(fmt::format("FROM {}.{}", QuoteName(schema), QuoteName(item["table_name"].get<std::string>())),
                      source->second),
                 item, outer, item["alias"] == "" ? schema : "");
  }

  Resolved Scan(const std::string& view, const SourceName& source) {
    if (!described_.contains(view))
      described_[view] = {builder_.engine().Describe(view).value_or(SqlColumns()).names,
                          builder_.engine().TypesOf(view)};
    const auto& [names, types] = described_[view];
    Operator scan{.kind = Kind::kScan, .table = source.table, .scan = source.is_lookup ? -1 : scans_++};
    Resolved result;
    for (size_t i = 0; i < names.size(); ++i) {
      const bool is_arrival = names[i] == source.arrival;
      const std::string stored = is_arrival ? kArrivalColumn : names[i];
      const ColumnId column = builder_.NewColumn(stored, types[i]);
      builder_.columns()[column].source = source.source;
      scan.definitions.push_back({.column = column,
                                  .value = {QuoteName(stored)},
                                  .name = stored,
                                  .is_steady = !is_arrival || source.has_lasting_arrivals});
      result.outputs.push_back({FoldCase(names[i]), column});
    }
    result.rows = Make(std::move(scan));
    return result;
  }

  FromClause Constant(Json item, const Scope* outer, const CommonTables& common) {
    Scope none{outer};
    const SubqueryResolver resolve = SubqueriesIn(common);
    Binder binder(none, resolve, opaque_macros_);
    const bool is_function = item["type"] == "TABLE_FUNCTION";
    const std::string function = is_function ? Folded(item["function"]["function_name"]) : "";
    if (is_function && !IsPureTableFunction(function))
      throw NotUnderstood(fmt::format("reads {}(), whose rows may change at any time", function));
    Json& arguments = is_function ? item["function"]["children"] : item["values"];
    arguments = binder.Bind(arguments);
    if (!binder.subqueries().empty())
      throw NotUnderstood("has a subquery in VALUES or in the arguments of a table function");
    Operator made{.kind = Kind::kConstant, .clause = builder_.SpellTable(item)};
    const std::string query =
        fmt::format("SELECT t.* FROM ({}), ({}) t", builder_.NullsOf(made.clause.reads), made.clause.sql);
    const std::vector<SqlType> types = builder_.engine().TypesOf(query);
    Resolved result;
    for (const std::string& name : builder_.engine().Describe(query).value_or(SqlColumns()).names) {
      made.definitions.push_back({builder_.NewColumn(name, types[made.definitions.size()])});
      result.outputs.push_back({FoldCase(name), made.definitions.back().column});
    }
    result.rows = Make(std::move(made));
    return Table(std::move(result),
                 {{"alias", item["alias"] == "" ? Json(function) : item["alias"]}, {"type", item["type"]}}, outer);
  }

  FromClause JoinOf(const Json& join, const Scope* outer, const CommonTables& common) {
    const std::string type = join["join_type"];
    const bool is_asof = join["ref_type"] == "ASOF";
    if (join["ref_type"] == "POSITIONAL" || (is_asof && type != "INNER" && type != "LEFT"))
      throw NotUnderstood("has a positional join, or an ASOF join that is not inner or left");
    const FromClause left = From(join["left"], outer, common);
    const FromClause right = From(join["right"], &left.scope, common);
    FromClause both{.scope = left.scope};
    both.scope.tables.append_range(right.scope.tables);
    both.scope.visible.append_range(right.scope.visible);
    both.scope.merged.insert_range(right.scope.merged);
    const std::vector<std::string> shared = SharedNames(join, left.scope, right.scope);
    std::vector<Condition> conditions = ConditionsOf(join["condition"], both.scope, common);
    for (const std::string& name : shared) {
      const auto one = left.scope.Find(name);
      const auto other = right.scope.Find(name);
      if (!one || !other) throw NotUnderstood(fmt::format("joins on '{}', which is no plain column", name));
      conditions.push_back(Comparing(*one, is_asof && name == shared.back() ? ">=" : "=", *other));
    }
    if (type == "SEMI" || type == "ANTI") {
      conditions.append_range(right.conditions);
      const Rows matches = InnerJoinOf(right.inputs, std::move(conditions));
      return {{Make({.kind = Kind::kSubquery,
                     .inputs = {left.Close(), matches},
                     .clause = {type == "SEMI" ? "EXISTS" : "NOT EXISTS"}})},
              {},
              left.scope};
    }
    if (type == "INNER" && !is_asof) {
      (both.inputs = left.inputs).append_range(right.inputs);
      (both.conditions = left.conditions).append_range(right.conditions);
      both.conditions.append_range(conditions);
    } else {
      Operator made{
          .kind = Kind::kOuterJoin, .inputs = {left.Close(), right.Close()}, .conditions = std::move(conditions)};
      made.clause.sql = is_asof ? "ASOF " + type : (type == "FULL" ? type : "LEFT");
      if (type == "RIGHT") std::swap(made.inputs[0], made.inputs[1]);
      both.inputs = {type == "FULL" ? FullJoin(std::move(made), both.scope) : Make(std::move(made))};
    }
    ShowOnce(shared, type, left.scope, right.scope, both.scope);
    return both;
  }

  static std::vector<std::string> SharedNames(const Json& join, const Scope& left, const Scope& right) {
    std::vector<std::string> names;
    for (const Json& name : join["using_columns"]) names.push_back(Folded(name));
    for (size_t i = 0; join["ref_type"] == "NATURAL" && i < left.visible.size(); ++i) {
      if (left.visible[i].name.empty()) throw NotUnderstood("has a natural join over columns that have no names");
      if (right.Find(left.visible[i].name)) names.push_back(left.visible[i].name);
    }
    return names;
  }

  std::vector<Condition> ConditionsOf(const Json& condition, Scope& scope, const CommonTables& common) {
    const SubqueryResolver resolve = SubqueriesIn(common);
    std::vector<Condition> conditions;
    for (const Json& bound : ConjunctsOf(Binder(scope, resolve, opaque_macros_).Bind(condition)))
      conditions.push_back(builder_.ConditionOf(bound));
    return conditions;
  }

  Rows FullJoin(Operator join, Scope& scope) {
    for (const Condition& condition : join.conditions) {
      std::vector<ColumnId> pair = condition.equated;
      if (!pair.empty() && join.inputs[1]->columns.contains(pair[0])) std::swap(pair[0], pair[1]);
      if (pair.empty() || !join.inputs[0]->columns.contains(pair[0]) || !join.inputs[1]->columns.contains(pair[1]))
        continue;
      const Expression value{fmt::format("coalesce({})", NamesOf(pair)), {pair[0], pair[1]}};
      const SqlType type = builder_.TypesOf({value.sql}, value.reads)[0];
      const ColumnId merged = builder_.NewColumn(builder_.columns()[pair[0]].name, type);
      join.definitions.push_back({.column = merged, .value = value, .name = type.name, .origins = pair});
      scope.merged[{pair[0], pair[1]}] = merged;
      if (builder_.columns()[merged].can_be_key()) scope.merged[{pair[1], pair[0]}] = merged;
    }
    return Make(std::move(join));
  }

  // A column of USING keeps its place on the left, and takes the value of the side that always has a row.
  static void ShowOnce(const std::vector<std::string>& shared, const std::string& type, const Scope& left,
                       const Scope& right, Scope& both) {
    both.visible = left.visible;
    for (NamedColumn& column : both.visible) {
      if (!std::ranges::contains(shared, column.name)) continue;
      const ColumnId other = right.Find(column.name).value_or(kNoColumn);
      column = {column.name,
                type == "FULL" ? both.merged.at({column.column, other}) : (type == "RIGHT" ? other : column.column)};
    }
    std::ranges::copy_if(right.visible, std::back_inserter(both.visible),
                         [&](const NamedColumn& column) { return !std::ranges::contains(shared, column.name); });
  }

  const SourceNames& sources_;
  const std::set<std::string>& opaque_macros_;
  QueryBuilder& builder_;
  std::map<std::string, std::pair<std::vector<std::string>, std::vector<SqlType>>> described_;
  int scans_ = 0;
  bool has_inner_order_ = false;
};

// The last SELECT list is computed once for each row that is written, so there a call such as now() does no harm.
void RequireSteadyCalls(Rows rows) {
  while (rows->kind == Kind::kExtend && std::ranges::none_of(rows->definitions, [](const Definition& made) {
           return made.unnests && made.value.is_volatile;
         }))
    rows = rows->inputs[0];
  VisitOperators(rows, [](const Operator& part) {
    if (part.clause.is_volatile ||
        std::ranges::any_of(part.conditions, [](const Condition& one) { return one.test.is_volatile; }) ||
        std::ranges::any_of(part.definitions, [](const Definition& one) { return one.value.is_volatile; }))
      throw NotUnderstood("calls a function such as now() or random() outside its last SELECT list");
  });
}

}  // namespace

Resolved ResolveQuery(Json tree, const SourceNames& sources, const std::set<std::string>& opaque_macros,
                      QueryBuilder& builder) {
  VisitTree(tree, [](Json& node) { node.erase("query_location"); });
  QueryResolver resolver(sources, opaque_macros, builder);
  Resolved query = resolver.Query(tree["statements"][0]["node"], nullptr, nullptr);
  if (!query.rows->outer.empty()) throw NotUnderstood("uses a column of a group that it does not group by");
  if (resolver.has_inner_order() && RestsOnInputOrder(tree))
    throw NotUnderstood("relies on the ORDER BY of a subquery");
  RequireSteadyCalls(query.rows);
  return query;
}

}  // namespace lakefeed::incremental
