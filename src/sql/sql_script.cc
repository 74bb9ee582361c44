#include "sql/sql_script.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "sql/plan/sql_tree.h"
#include "sql/sql_text.h"

namespace lakefeed {
namespace {

using NameSet = std::set<std::string>;
// Takes a node, and the common table expressions that are in scope there.
using ScopedVisitor = std::function<void(Json& node, const NameSet& expressions)>;

void VisitScopes(Json& tree, const NameSet& outer, const ScopedVisitor& visit) {
  if (!tree.is_structured()) return;
  NameSet expressions = outer;
  if (tree.contains("cte_map")) {
    for (Json& entry : tree["cte_map"]["map"]) {
      VisitScopes(entry["value"], expressions, visit);
      expressions.insert(FoldCase(entry["key"].get<std::string>()));
    }
  }
  if (Member(tree, "type") == "RECURSIVE_CTE_NODE") expressions.insert(FoldCase(tree["cte_name"].get<std::string>()));
  if (tree.is_object()) visit(tree, expressions);
  for (const auto& part : tree.items()) {
    if (part.key() != "cte_map") VisitScopes(part.value(), expressions, visit);
  }
}

// The tables whose columns a `*` over this FROM clause takes directly.
void CollectTables(const Json& from, std::vector<const Json*>& tables) {
  if (Member(from, "type") != "JOIN") return tables.push_back(&from);
  CollectTables(from["left"], tables);
  if (from["join_type"] != "SEMI" && from["join_type"] != "ANTI") CollectTables(from["right"], tables);
}

// Makes a star leave out a column of a table. Returns false if it already excludes, replaces or renames that column.
bool Exclude(Json& star, const std::string& table, const std::string& column) {
  const auto is_it = [&](const Json& name) {
    return name.is_string() && EqualsIgnoringCase(name.get<std::string>(), column);
  };
  const auto names_it = [&](const Json& entry) {
    return is_it(entry) || is_it(Member(entry, "column")) || is_it(Member(entry, "key")) ||
           is_it(Member(Member(entry, "key"), "column"));
  };
  const auto is_of_another = [&](const Json& entry) {
    return entry.contains("table") && !EqualsIgnoringCase(entry["table"].get<std::string>(), table);
  };
  for (const char* list : {"exclude_list", "qualified_exclude_list", "replace_list", "rename_list"}) {
    if (std::ranges::any_of(Member(star, list),
                            [&](const Json& entry) { return names_it(entry) && !is_of_another(entry); }))
      return false;
  }
  star["qualified_exclude_list"].push_back({{"catalog", ""}, {"schema", ""}, {"table", table}, {"column", column}});
  return true;
}

bool ExcludeFromStars(Json& select, const NameSet& expressions,
                      const std::map<SqlName, std::vector<std::string>>& columns) {
  std::vector<const Json*> tables;
  CollectTables(select["from_table"], tables);
  bool has_changed = false;
  for (const Json* table : tables) {
    const auto found = columns.find(TableNamedBy(*table, expressions).value_or(SqlName()));
    if (found == columns.end()) continue;
    const std::string alias = AliasOf(*table);
    for (Json& star : select["select_list"]) {
      if (star["class"] != "STAR" || !Member(star, "expr").is_null()) continue;
      const std::string owner = star["relation_name"];
      if (!owner.empty() && !EqualsIgnoringCase(owner, alias)) continue;
      for (const std::string& column : found->second) has_changed |= Exclude(star, alias, column);
    }
  }
  return has_changed;
}

bool IsPivot(const std::string& statement) {
  return std::ranges::any_of(Tokenize(statement), [](const SqlToken& token) {
    return token.Is("pivot") || token.Is("pivot_wider") || token.Is("unpivot") || token.Is("pivot_longer");
  });
}

}  // namespace

SqlStatement SqlStatement::Cut(const std::string& statement) {
  const std::vector<SqlToken> tokens = Tokenize(statement);
  if (tokens.empty() || !tokens[0].Is("create")) return {"", statement};
  const bool is_macro = std::any_of(tokens.begin(), tokens.begin() + std::min<int64_t>(5, std::ssize(tokens)),
                                    [](const SqlToken& token) { return token.Is("macro") || token.Is("function"); });
  int depth = 0;
  for (size_t i = 0; i + 1 < tokens.size(); ++i) {
    depth += static_cast<int>(tokens[i].Is("(")) - static_cast<int>(tokens[i].Is(")"));
    if (depth > 0 || !tokens[i].Is("as")) continue;
    const size_t end = tokens[is_macro && tokens[i + 1].Is("table") ? i + 1 : i].text.end() - statement.data();
    return {statement.substr(0, end) + " ", statement.substr(end)};
  }
  return {"", statement};
}

std::string SqlStatement::CreatedTable() const {
  const std::vector<SqlToken> tokens = Tokenize(head);
  auto name = std::ranges::find_if(tokens, [](const SqlToken& token) { return token.Is("view") || token.Is("table"); });
  if (!CreatedMacro().empty() || tokens.end() - name < 3 || name[1].Is("if") || name[2].Is(".")) return "";
  return name[1].Name();
}

std::string SqlStatement::CreatedMacro() const {
  const std::vector<SqlToken> tokens = Tokenize(head);
  const auto end = std::ranges::find_if(tokens, [](const SqlToken& token) { return token.Is("("); });
  const auto is_kind = [](const SqlToken& token) { return token.Is("macro") || token.Is("function"); };
  return end != tokens.end() && std::any_of(tokens.begin(), end, is_kind) ? end[-1].Name() : "";
}

bool SqlStatement::CreatesView() const {
  return std::ranges::any_of(Tokenize(head), [](const SqlToken& token) { return token.Is("view"); });
}

bool SqlScript::only_defines() const {
  return std::all_of(statements_.begin(), statements_.end() - 1, [](const SqlStatement& statement) {
    return statement.CreatesView() || !statement.CreatedMacro().empty();
  });
}

SqlScript::SqlScript(const std::string& sql, SqlEngine& engine) {
  bool is_query = false;
  bool reads_by_text = false;
  NameSet created;
  for (const std::string& text : engine.Split(sql)) {
    const SqlStatement& statement = statements_.emplace_back(SqlStatement::Cut(text));
    Json tree = engine.TreeOf(statement.query);
    CollectWords(statement.query, tree.is_null());
    VisitScopes(tree, created, [&](const Json& node, const NameSet& expressions) {
      if (const auto name = TableNamedBy(node, expressions)) read_.insert(*name);
    });
    created.insert(statement.CreatedTable());
    reads_by_text |= AnyNode(tree, ReadsTableByText);
    is_query = statement.head.empty() && (!tree.is_null() || IsPivot(text));
    orders_rows_ =
        tree.is_null() ? used_.contains("order") : !ModifierOf(tree["statements"][0]["node"], "ORDER").is_null();
  }
  if (reads_by_text) {
    std::string unquoted = sql;
    std::ranges::replace(unquoted, '\'', ' ');
    CollectWords(unquoted, true);
  }
  if (!is_query)
    throw Error(ErrorKind::kConfig, "the last statement of the SQL gives the rows, so it must be a query, and is: {}",
                Excerpt(Trim(statements_.back().head + statements_.back().query)));
}

void SqlScript::CollectWords(const std::string& statement, bool guesses_tables) {
  const std::vector<SqlToken> tokens = Tokenize(statement);
  const auto is = [&](size_t i, std::string_view word) { return i < tokens.size() && tokens[i].Is(word); };
  size_t excluded_until = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (is(i, "exclude") && is(i - 1, "*")) {
      excluded_until = i + 1;
      while (is(i + 1, "(") ? excluded_until < tokens.size() && !is(excluded_until, ")") : is(excluded_until + 1, "."))
        excluded_until += is(i + 1, "(") ? 1 : 2;
    }
    const std::string name = tokens[i].Name();
    if (name.empty()) continue;
    named_.insert(name);
    joins_naturally_ |= is(i, "natural") && !is(i - 1, ".") && !is(i - 1, "as");
    if (i > excluded_until || excluded_until == 0) used_.insert(name);
    if (!guesses_tables || is(i + 1, ".")) continue;
    const std::string schema = i >= 2 && is(i - 1, ".") ? tokens[i - 2].Name() : "";
    read_.insert({schema == "main" ? "" : schema, name});
  }
}

std::vector<SqlStatement> SqlScript::Statements(const std::map<SqlName, std::vector<std::string>>& not_in_stars,
                                                SqlEngine& engine) const {
  if (not_in_stars.empty()) return statements_;
  if (joins_naturally_) {
    throw Error(ErrorKind::kConfig,
                "a NATURAL JOIN would also match the column {}, since the SQL names it; join with USING",
                not_in_stars.begin()->second.front());
  }
  std::vector<SqlStatement> statements = statements_;
  NameSet created;
  for (SqlStatement& statement : statements) {
    Json tree = engine.TreeOf(statement.query);
    bool has_changed = false;
    VisitScopes(tree, created, [&](Json& node, const NameSet& expressions) {
      if (Member(node, "type") == "SELECT_NODE") has_changed |= ExcludeFromStars(node, expressions, not_in_stars);
    });
    if (has_changed) statement.query = engine.TextOf(tree);
    created.insert(statement.CreatedTable());
  }
  return statements;
}

}  // namespace lakefeed
