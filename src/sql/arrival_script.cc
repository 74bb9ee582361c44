#include "sql/arrival_script.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/json.h"
#include "base/text.h"
#include "sql/input_order.h"
#include "sql/sql_text.h"

namespace lakefeed {
namespace {

bool HasWord(std::string_view sql, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(Tokenize(sql),
                             [&](const SqlToken& token) { return std::ranges::contains(words, token.Name()); });
}

bool StartsWith(const SqlStatement& statement, std::initializer_list<std::string_view> words) {
  const std::vector<SqlToken> tokens = Tokenize(statement.query);
  return statement.head.empty() && !tokens.empty() && std::ranges::contains(words, tokens[0].Name());
}

bool IsSetting(const SqlStatement& statement) { return StartsWith(statement, {"set", "reset", "pragma"}); }

// After it, a name may stand for a table of another schema.
bool ChangesSearchPath(const SqlStatement& statement) {
  return StartsWith(statement, {"use"}) ||
         (IsSetting(statement) && HasWord(statement.query, {"search_path", "schema"}));
}

// If so, each view or table keeps what it was made of, and its twin stays true to it.
bool OnlyDefines(std::span<const SqlStatement> statements) {
  std::set<std::string> created;
  return std::ranges::all_of(statements, [&](const SqlStatement& statement) {
    if (IsSetting(statement) || HasWord(statement.head, {"macro", "function", "type"})) return true;
    const std::string name = statement.CreatedTable();
    return !name.empty() && created.insert(name).second;
  });
}

std::string Spell(const SqlName& name) {
  return fmt::format("{}.{}", QuoteName(name.schema.empty() ? "main" : name.schema), QuoteName(name.table));
}

}  // namespace

void ArrivalScript::AddTable(const SqlName& name, Relation relation, size_t source, Rows rows) {
  using enum ArrivalColumn::Rank;
  const Twin twin{NewTwinName(), {{{tracer_.NewName(), source, rows == Rows::kNew ? kNew : kWhole}}}};
  const std::string& column = twin.trace.columns[0].name;
  if (relation.has_arrivals) {
    relation.schema.fields.push_back({column, {TypeKind::kInt64}});
    engine_.AddTable(twin.name, std::move(relation));
  } else {
    // Of a table's stored rows, only this is known: the previous ones came before all new ones, and the present last.
    engine_.Execute(fmt::format("CREATE SCHEMA IF NOT EXISTS {}; CREATE VIEW {} AS SELECT *, {}::BIGINT AS {} FROM {}",
                                twin.name.schema, Spell(twin.name), rows == Rows::kPrevious ? 1 : INT64_MAX, column,
                                Spell(name)));
  }
  twins_.stored[{name.schema, FoldCase(name.table)}] = twin;
}

ArrivalScript::Query ArrivalScript::Prepare(const std::vector<SqlStatement>& statements, Sorting sorting) {
  const std::span preamble(statements.data(), statements.size() - 1);
  if (std::ranges::any_of(preamble, ChangesSearchPath)) twins_ = {};
  const bool only_defines = OnlyDefines(preamble);
  if (!only_defines) engine_.KeepInputOrder();
  for (const SqlStatement& statement : preamble) Create(statement, only_defines);

  const std::string& query = statements.back().query;
  Json tree = engine_.TreeOf(query);
  const auto trace = tree.is_null() ? std::nullopt : tracer_.Rewrite(tree, twins_, sorting);
  HeedInputOrder(tree, query);
  if (trace) return {engine_.TextOf(std::move(tree)), trace->columns.size()};
  if (sorting != Sorting::kReplaces || (!tree.is_null() && !engine_.Describe(query))) return {query};
  engine_.KeepInputOrder();
  return {fmt::format("SELECT *, row_number() OVER () FROM ({}\n)", query), 1};
}

// A view or table that can be traced is made of its twin, so that both have the same rows.
void ArrivalScript::Create(const SqlStatement& statement, bool may_trace) {
  const std::string name = statement.CreatedTable();
  Json tree = engine_.TreeOf(statement.query);
  auto trace =
      may_trace && !name.empty() && !tree.is_null() ? tracer_.Rewrite(tree, twins_, Sorting::kNothing) : std::nullopt;
  HeedInputOrder(tree, statement.query);
  std::optional<Twin> twin;
  if (trace) {
    const SqlName rows = NewTwinName();
    engine_.Execute(fmt::format("CREATE {} {} AS {}", HasWord(statement.head, {"view"}) ? "VIEW" : "TABLE", Spell(rows),
                                engine_.TextOf(std::move(tree))));
    engine_.Execute(fmt::format("{} SELECT {} FROM {}", statement.head, OwnColumnsOf(*trace), Spell(rows)));
    // The head may give the columns other names.
    std::vector<std::string> columns = engine_.Describe("FROM " + QuoteName(name)).value_or(SqlColumns()).names;
    std::ranges::transform(columns, columns.begin(), QuoteName);
    twin = {NewTwinName(), std::move(*trace)};
    engine_.Execute(
        fmt::format("CREATE VIEW {} AS FROM {} t({})", Spell(twin->name), Spell(rows), Join(columns, ", ")));
  } else {
    engine_.Execute(statement.head + statement.query);
  }
  if (name.empty()) return;
  if (!HasWord(statement.head, {"temp", "temporary"})) {
    twins_.stored.erase({"", name});
    if (twin) twins_.stored[{"", name}] = *twin;
  }
  twins_.local[name] = std::move(twin);
}

void ArrivalScript::HeedInputOrder(const Json& tree, const std::string& text) {
  if (tree.is_null() ? MayRestOnInputOrder(text) : RestsOnInputOrder(tree)) engine_.KeepInputOrder();
}

}  // namespace lakefeed
