#include "sql/plan/script_flow.h"

#include <algorithm>
#include <map>
#include <span>

#include "base/json.h"
#include "base/text.h"
#include "sql/plan/functions.h"
#include "sql/plan/input_order.h"
#include "sql/plan/sql_tree.h"
#include "sql/sql_text.h"

namespace lakefeed {
namespace {

// What some rows have to do with the new rows of the sources.
enum class Flow : uint8_t {
  kNone,     // they are the same whatever those are
  kRowWise,  // each comes from one of those alone
  kAcross,   // some depend on several, or on how many batches there are
};
using Flows = std::map<std::string, Flow>;  // by the name of a table, a view or a macro

class FlowJudge {
 public:
  FlowJudge(const std::set<std::string>& streams, SqlEngine& engine) : engine_(engine) {
    for (const std::string& name : streams) stored_[name] = Flow::kRowWise;
  }

  ScriptFlow Judge(const std::vector<SqlStatement>& statements) {
    for (const SqlStatement& statement : std::span(statements).first(statements.size() - 1)) Define(statement);
    result_.is_row_wise = OfStatement(statements.back().query) != Flow::kAcross && !is_tampered_;
    return std::move(result_);
  }

 private:
  void Define(const SqlStatement& statement) {
    if (const std::string macro = statement.CreatedMacro(); !macro.empty()) return DefineMacro(macro, statement);
    const Flow flow = OfStatement(statement.query);
    if (const std::string name = statement.CreatedTable(); !name.empty()) {
      // A view looks its names up when it is read, so an earlier view may mean this table, and a temporary table may
      // hide a later one. What the name could be either way counts.
      is_tampered_ |= flow > stored_[name] && named_.contains(name);
      stored_[name] = stored_[name] == Flow::kAcross ? Flow::kAcross : flow;
    } else if (flow != Flow::kNone && !Tokenize(statement.head + statement.query).front().Is("drop")) {
      is_tampered_ = true;
    }
    for (const SqlToken& token : Tokenize(statement.query)) {
      if (statement.CreatesView()) named_.insert(token.Name());
    }
  }

  void DefineMacro(const std::string& name, const SqlStatement& statement) {
    const std::vector<SqlToken> head = Tokenize(statement.head);
    if (head.back().Is("table")) {
      macros_[name] = OfStatement(statement.query);
      return;
    }
    const Json tree = engine_.TreeOf("SELECT " + statement.query);
    result_.rests_on_order |= RestsOnInputOrder(tree);
    if (tree.is_null() || IsAcrossRows(tree["statements"][0]["node"]["select_list"], {})) macros_[name] = Flow::kAcross;
    const auto is_opaque = [&](const Json& node) {
      const auto call = MemberOr<std::string>(node, "function_name", "");
      const Json& path = Member(node, "column_names");
      return IsVolatileFunction(call) || IsUnnestFunction(call) || result_.opaque_macros.contains(call) ||
             Member(node, "class") == "SUBQUERY" || Member(node, "class") == "COLLATE" ||
             (path.size() == 1 && IsClockWord(FoldCase(path[0].get<std::string>())));
    };
    // One that takes the place of a function of DuckDB's is not what its name suggests.
    if (macros_.contains(name) || IsAggregateFunction(name) || AnyNode(tree, is_opaque))
      result_.opaque_macros.insert(name);
  }

  Flow OfStatement(const std::string& query) {
    const Json tree = engine_.TreeOf(query);
    if (!tree.is_null()) {
      const Flow flow = OfQuery(tree["statements"][0]["node"], {});
      result_.rests_on_order |= flow != Flow::kNone && RestsOnInputOrder(tree);
      return flow;
    }
    const auto has_flow = [&](const SqlToken& token) {
      return Find(stored_, token.Name()) != Flow::kNone || Find(macros_, token.Name()) != Flow::kNone;
    };
    const std::vector<SqlToken> tokens = Tokenize(query);
    if (std::ranges::none_of(tokens, has_flow)) return Flow::kNone;
    result_.rests_on_order |= MayRestOnInputOrder(query);
    return IsPlainUnpivot(tokens) ? Find(stored_, tokens[1].Name()) : Flow::kAcross;
  }

  // DuckDB gives no tree for an UNPIVOT that chooses its columns by an expression.
  static bool IsPlainUnpivot(const std::vector<SqlToken>& tokens) {
    const auto starts_more = [](const SqlToken& token) {
      return token.Is("from") || token.Is("limit") || token.Is("offset") || token.Is("union") || token.Is("except") ||
             token.Is("intersect");
    };
    return tokens.size() > 2 && tokens[0].Is("unpivot") && tokens[2].Is("on") &&
           std::ranges::none_of(tokens, starts_more);
  }

  static Flow Find(const Flows& flows, const std::string& name) {
    const auto found = flows.find(name);
    return found == flows.end() ? Flow::kNone : found->second;
  }

  // `local` has the common table expressions that are in scope.
  Flow OfQuery(const Json& query, Flows local) const {
    for (const Json& entry : Member(Member(query, "cte_map"), "map")) {
      const Flow flow = OfQuery(entry["value"]["query"]["node"], local);
      local[FoldCase(entry["key"].get<std::string>())] = flow;
    }
    if (query["type"] == "RECURSIVE_CTE_NODE") local[FoldCase(query["cte_name"].get<std::string>())] = Flow::kNone;
    const Flow flow = query["type"] == "SELECT_NODE" ? OfSelect(query, local) : OfSetOperation(query, local);
    if (ReadsRows(query["modifiers"], local)) return Flow::kAcross;
    const bool picks_rows = !ModifierOf(query, "LIMIT").is_null() || !ModifierOf(query, "DISTINCT").is_null();
    return flow == Flow::kRowWise && picks_rows ? Flow::kAcross : flow;
  }

  Flow OfSetOperation(const Json& query, const Flows& local) const {
    if (!query.contains("left")) return Flow::kAcross;
    const Flow left = OfQuery(query["left"], local);
    if (left != OfQuery(query["right"], local)) return Flow::kAcross;
    const bool is_union_all =
        MemberOr<std::string>(query, "setop_type", "").starts_with("UNION") && query["setop_all"] == true;
    return left == Flow::kNone || is_union_all ? left : Flow::kAcross;
  }

  Flow OfSelect(const Json& select, const Flows& local) const {
    const Flow from = OfTable(select["from_table"], local);
    const Json clauses = {select["select_list"], select["where_clause"], select["group_expressions"], select["having"],
                          select["qualify"]};
    if (from == Flow::kNone) return ReadsRows(clauses, local) ? Flow::kAcross : Flow::kNone;
    const bool groups = !select["group_sets"].empty() || select["aggregate_handling"] != "STANDARD_HANDLING" ||
                        !select["having"].is_null();
    return groups || SamplesByCount(select) || IsAcrossRows(clauses, local) ? Flow::kAcross : from;
  }

  static bool SamplesByCount(const Json& node) { return Member(Member(node, "sample"), "is_percentage") == false; }

  Flow OfTable(const Json& table, const Flows& local) const {
    const Flow flow = OfUnsampledTable(table, local);
    return flow != Flow::kNone && SamplesByCount(table) ? Flow::kAcross : flow;
  }

  Flow OfUnsampledTable(const Json& table, const Flows& local) const {
    if (const auto name = TableNamedBy(table, {})) {
      if (table["schema_name"] == "" && local.contains(name->table)) return local.at(name->table);
      return name->schema.empty() || name->schema == "temp" ? Find(stored_, name->table) : Flow::kNone;
    }
    if (table["type"] == "SUBQUERY") return OfQuery(table["subquery"]["node"], local);
    if (table["type"] == "JOIN") return OfJoin(table, local);
    if (table["type"] == "PIVOT") {
      const Flow source = OfTable(table["source"], local);
      return source != Flow::kNone && table["unpivot_names"].empty() ? Flow::kAcross : source;
    }
    if (table["type"] != "TABLE_FUNCTION") return ReadsRows(table, local) ? Flow::kAcross : Flow::kNone;
    if (ReadsTableByText(table) || ReadsRows(table["function"]["children"], local)) return Flow::kAcross;
    return Find(macros_, MemberOr<std::string>(table["function"], "function_name", ""));
  }

  Flow OfJoin(const Json& join, const Flows& local) const {
    const Flow left = OfTable(join["left"], local);
    const Flow right = OfTable(join["right"], local);
    if (ReadsRows(join["condition"], local)) return Flow::kAcross;
    if (left == Flow::kNone && right == Flow::kNone) return Flow::kNone;
    const Json& type = join["join_type"];
    if ((left != Flow::kNone && right != Flow::kNone) || join["ref_type"] == "POSITIONAL" || type == "FULL")
      return Flow::kAcross;
    if (left != Flow::kNone) return type == "RIGHT" ? Flow::kAcross : left;
    return (type == "INNER" || type == "RIGHT") && join["ref_type"] != "ASOF" ? right : Flow::kAcross;
  }

  // Whether a subquery in these expressions has to do with new rows.
  bool ReadsRows(const Json& tree, const Flows& local) const {
    if (!tree.is_structured()) return false;
    if (tree.contains("cte_map")) return OfQuery(tree, local) != Flow::kNone;
    if (Find(macros_, MemberOr<std::string>(tree, "function_name", "")) != Flow::kNone) return true;
    return std::ranges::any_of(tree, [&](const Json& part) { return ReadsRows(part, local); });
  }

  // Whether these expressions take in more than the row that they are computed for.
  bool IsAcrossRows(const Json& tree, const Flows& local) const {
    if (!tree.is_structured()) return false;
    if (tree.contains("cte_map")) {
      // An aggregate in a subquery that has no rows of its own is over those of the query around it.
      return OfQuery(tree, local) != Flow::kNone ||
             (Member(Member(tree, "from_table"), "type") == "EMPTY" && IsAcrossRows(tree["select_list"], local));
    }
    const auto call = MemberOr<std::string>(tree, "function_name", "");
    if (Member(tree, "class") == "WINDOW" || IsAggregateFunction(call) || HidesAggregate(call) ||
        Find(macros_, call) != Flow::kNone)
      return true;
    return std::ranges::any_of(tree, [&](const Json& part) { return IsAcrossRows(part, local); });
  }

  SqlEngine& engine_;
  Flows stored_;
  Flows macros_;
  std::set<std::string> named_;  // the words of the views so far
  bool is_tampered_ = false;     // a statement does something with new rows that is not followed here
  ScriptFlow result_;
};

}  // namespace

ScriptFlow FlowOf(const std::vector<SqlStatement>& statements, const std::set<std::string>& streams,
                  SqlEngine& engine) {
  return FlowJudge(streams, engine).Judge(statements);
}

}  // namespace lakefeed
