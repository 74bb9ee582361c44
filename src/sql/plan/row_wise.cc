#include "sql/plan/row_wise.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "sql/duckdb/scan_function.h"
#include "sql/plan/functions.h"
#include "sql/sql_text.h"

namespace lakefeed::duck {
namespace {

using NameList = std::initializer_list<std::string_view>;

bool IsAmong(std::string_view name, NameList names) { return std::ranges::contains(names, name); }

std::string Words(std::string_view name) {
  std::string words = FoldCase(name.substr(name.starts_with("LOGICAL_") ? name.find('_') + 1 : 0));
  std::ranges::replace(words, '_', ' ');
  return words;
}

// DuckDB numbers the rows on the left of a lateral join, to match them again.
const Json* BelowNumbering(const Json& step) {
  if (step.at("type") == "LOGICAL_FILTER") return BelowNumbering(step.at("children").at(0));
  const Json& expressions = Member(step, "expressions");
  const bool numbers = step.at("type") == "LOGICAL_WINDOW" && expressions.size() == 1 &&
                       Member(expressions[0], "alias") == "delim_index";
  return numbers ? &step.at("children").at(0) : &step;
}

class StepJudge {
 public:
  StepJudge(const std::vector<SqlName>& inputs, const SqlName& rows) : inputs_(inputs), rows_(rows) {}

  std::string Judge(const Json& root) {
    if (!HasRows(root)) AddObstacle(fmt::format("does not read the new rows of '{}'", rows_.table));
    return obstacle_;
  }

 private:
  bool HasRows(const Json& step) {
    const std::string type = step.at("type");
    const Json& children = Member(step, "children");
    const std::string function = type == "LOGICAL_GET" ? MemberOr<std::string>(step, "name", "") : "";
    if (function == ScanFunction::kName) return Scans(inputs_.at(step.at("parameters").at(0).at("value")));
    if (IsAmong(type, {"LOGICAL_COMPARISON_JOIN", "LOGICAL_ANY_JOIN", "LOGICAL_DELIM_JOIN", "LOGICAL_CROSS_PRODUCT"})) {
      // A mark join is what IN and EXISTS come to.
      const auto kind = MemberOr<std::string>(step, "join_type", "INNER");
      if (!IsAmong(kind, {"INNER", "LEFT", "SEMI", "ANTI", "MARK"}))
        AddObstacle(fmt::format("has a {} join", Words(kind)));
      if (HasRows(children.at(1))) AddObstacle("has new rows on the right of a join");
      return HasRows(type == "LOGICAL_DELIM_JOIN" ? *BelowNumbering(children[0]) : children[0]);
    }
    // The last two are the leaves of a lateral subquery.
    if (function != "unnest" && !IsAmong(type, {"LOGICAL_FILTER", "LOGICAL_PROJECTION", "LOGICAL_UNNEST",
                                                "LOGICAL_DELIM_GET", "LOGICAL_DUMMY_SCAN"}))
      AddObstacle(function.empty() ? fmt::format("has the step '{}'", Words(type))
                                   : fmt::format("reads {}()", function));
    return !children.empty() && HasRows(children[0]);
  }

  bool Scans(const SqlName& name) {
    const bool is_of_rows = EqualsIgnoringCase(name.table, rows_.table);
    if (name.schema != (is_of_rows ? "" : "snapshot"))
      AddObstacle(fmt::format("reads {}{}{}", name.schema, name.schema.empty() ? "" : ".", name.table));
    return is_of_rows;
  }

  void AddObstacle(std::string obstacle) {
    if (obstacle_.empty()) obstacle_ = std::move(obstacle);
  }

  const std::vector<SqlName>& inputs_;
  const SqlName& rows_;
  std::string obstacle_;
};

constexpr const char* kUnknownPlan = "has a plan that DuckDB cannot show";

}  // namespace

std::string ObstacleInSteps(std::string_view plan, const std::vector<SqlName>& inputs, const SqlName& rows) {
  try {
    const Json plans = ParseJson(plan).at("plans");
    return plans.size() == 1 ? StepJudge(inputs, rows).Judge(plans[0]) : kUnknownPlan;
  } catch (const Json::exception&) {
    return kUnknownPlan;
  }
}

std::string ObstacleInCalls(const std::string& sql) {
  const std::vector<SqlToken> tokens = Tokenize(sql);
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string name = tokens[i].Name();
    const bool is_called = i + 1 < tokens.size() && tokens[i + 1].Is("(");
    // query() may hide any call.
    if (is_called ? IsVolatileFunction(name) || name == "query" : IsClockWord(name))
      return fmt::format("calls {}(), which each task might answer differently", name);
  }
  return "";
}

std::string ObstacleInPreamble(const std::string& statement) {
  const std::vector<SqlToken> tokens = Tokenize(statement);
  const auto is = [&](size_t i, NameList words) {
    return i < tokens.size() && std::ranges::any_of(words, [&](std::string_view word) { return tokens[i].Is(word); });
  };
  size_t kind = 1;
  while (is(kind, {"or", "replace", "temp", "temporary"})) ++kind;
  // A variable may be set to what a query gives.
  if ((is(0, {"create"}) && is(kind, {"view", "macro", "function"})) || (is(0, {"set"}) && !is(1, {"variable"})))
    return "";
  return fmt::format("begins with more than views, macros and settings ({})", Excerpt(Trim(statement)));
}

}  // namespace lakefeed::duck
