#include "sql/incremental/bounds.h"

#include <algorithm>
#include <map>
#include <utility>

#include "sql/sql_text.h"

namespace lakefeed::incremental {
namespace {

using Kind = Operator::Kind;

// The columns of the table of keys get numbers of their own, this far from those that they stand for.
constexpr ColumnId kKeyOffset = 1 << 24;

// Says that only the rows matter in which a column equals a key, or lies in a range that follows from it.
struct Fact {
  std::string key;                  // the name of a column of the small table
  ColumnId key_column = kNoColumn;  // set if that is the table of keys
  std::string lower = {};
  std::string upper = {};
};
using Facts = std::map<ColumnId, Fact>;

class Bounder {
 public:
  explicit Bounder(const Columns& columns) : columns_(columns) {}

  // Rows that break a fact may be left out or come out wrong. All others stay exactly as they are.
  Rows Apply(const Rows& rows, Facts facts) const {
    Operator bounded = *rows;
    const auto bound_input = [&](size_t i, Facts of_input) {
      bounded.inputs[i] = Apply(rows->inputs[i], std::move(of_input));
    };
    switch (rows->kind) {
      case Kind::kScan: bounded.bounds = BoundsOf(*rows, facts); break;
      case Kind::kConstant: return rows;
      case Kind::kJoin:
        facts = Equate(std::move(facts), rows->conditions);
        for (size_t i = 0; i < rows->inputs.size(); ++i) bound_input(i, facts);
        break;
      case Kind::kOuterJoin:
      case Kind::kSubquery: {
        // Leaving out a row of the padded side would make a row of nulls, which may meet the facts.
        Facts preserved = Without(facts, rows->inputs[1]->columns);
        if (rows->IsOuterJoin("FULL")) preserved = Trace(Without(preserved, rows->inputs[0]->columns), *rows);
        bound_input(0, preserved);
        bound_input(1, rows->IsOuterJoin("FULL") ? preserved : Equate(preserved, rows->conditions));
        break;
      }
      case Kind::kExtend:
      case Kind::kProject:
      case Kind::kSetOperation:
        for (size_t i = 0; i < rows->inputs.size(); ++i) bound_input(i, Trace(facts, *rows));
        break;
      default: {
        ColumnSet mixed = rows->inputs[0]->columns;
        for (const ColumnId column : rows->PartitionColumns()) mixed.erase(column);
        bound_input(0, Without(facts, mixed));
      }
    }
    Rows made = Make(std::move(bounded));
    const bool makes_columns = rows->kind == Kind::kScan || rows->kind == Kind::kExtend;
    if (!makes_columns || !rows->outer.empty()) return made;
    std::vector<std::pair<ColumnId, ColumnId>> matched;
    for (const Definition& definition : rows->definitions) {
      const auto fact = facts.find(definition.column);
      if (fact != facts.end() && fact->second.key_column != kNoColumn && fact->second.lower.empty())
        matched.emplace_back(definition.column, fact->second.key_column);
    }
    return WithKeys(std::move(made), matched);
  }

  // Keeps the rows in which each first column equals the second in some row of the table of keys.
  Rows WithKeys(Rows rows, const std::vector<std::pair<ColumnId, ColumnId>>& matched) const {
    if (matched.empty()) return rows;
    Operator keys{.kind = Kind::kScan, .table = kKeysTable};
    Operator join{.kind = Kind::kOuterJoin, .clause = {"SEMI"}};
    for (const auto& [column, key] : matched) {
      const ColumnId stored = kKeyOffset + column;
      keys.definitions.push_back(StoredColumn(stored, NameOf(key), columns_[key].type));
      join.conditions.push_back(
          {{fmt::format("{} IS NOT DISTINCT FROM {}", NameOf(column), NameOf(stored)), {column, stored}}});
    }
    join.inputs = {std::move(rows), Make(std::move(keys))};
    return Make(std::move(join));
  }

  // What all rows of a term or a probe meet, since they come from the changed rows.
  Facts FactsOf(const Rows& rows) const {
    Facts facts;
    if (rows->kind == Kind::kScan && rows->version == Version::kChanged) {
      for (const Definition& column : rows->definitions) facts[column.column] = {column.name};
    }
    // The changed rows never lie on a padded side, nor in a subquery that is not a condition.
    for (const Rows& input : rows->inputs) facts.merge(FactsOf(input));
    for (const Definition& made : rows->definitions) {
      if (rows->kind == Kind::kExtend && !made.origins.empty()) Copy(facts, made.origins[0], made.column);
    }
    if (rows->kind == Kind::kSubquery && !rows->closing.empty()) return {};
    const bool filters = rows->kind == Kind::kJoin || (rows->kind == Kind::kSubquery && rows->definitions.empty());
    return filters ? Equate(std::move(facts), rows->conditions) : facts;
  }

 private:
  static Facts Without(Facts facts, const ColumnSet& columns) {
    std::erase_if(facts, [&](const auto& fact) { return columns.contains(fact.first); });
    return facts;
  }

  // Gives one column the fact of another, if they hold the same values in the same way. Returns whether that is news.
  bool Copy(Facts& facts, ColumnId from, ColumnId to) const {
    if (!facts.contains(from) || to == kNoColumn) return false;
    const Column& one = columns_[from];
    const Column& other = columns_[to];
    if (!one.can_be_key() || !other.can_be_key()) return false;
    const auto is_integer = [](const Column& column) { return column.type.stored.value_or(Type()).is_integer(); };
    if (one.type.name != other.type.name && !(is_integer(one) && is_integer(other))) return false;
    return facts.emplace(to, facts.at(from)).second;
  }

  Facts Equate(Facts facts, const std::vector<Condition>& conditions) const {
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (const auto& [test, pair] : conditions)
        has_grown |= !pair.empty() && (Copy(facts, pair[0], pair[1]) || Copy(facts, pair[1], pair[0]));
    }
    return facts;
  }

  // Carries the facts on an operator's own columns over to the columns that those are made from.
  Facts Trace(Facts facts, const Operator& rows) const {
    for (const Definition& made : rows.definitions) {
      for (const ColumnId origin : made.origins) Copy(facts, made.column, origin);
      if (!made.bucket || !facts.contains(made.column)) continue;
      const Bucket bucket = made.bucket.value_or(Bucket());
      Fact fact = facts.at(made.column);
      const auto widen = [&](const std::string& end, const std::string& by) {
        const std::string key = fmt::format("CAST({} AS {})", QuoteName(fact.key), columns_[made.column].type.name);
        return fmt::format("({}){}", end.empty() ? key : end, by);
      };
      fact.lower = widen(fact.lower, bucket.to_lower);
      fact.upper = widen(fact.upper, bucket.to_upper);
      facts.emplace(bucket.column, std::move(fact));
    }
    return facts;
  }

  std::vector<Bound> BoundsOf(const Operator& scan, const Facts& facts) const {
    std::vector<Bound> bounds;
    for (const Definition& column : scan.definitions) {
      const auto fact = facts.find(column.column);
      if (fact == facts.end() || scan.version == Version::kChanged) continue;
      const auto as_column = [&](const std::string& end) {
        return end.empty() ? "" : fmt::format("TRY(CAST({} AS {}))", end, columns_[column.column].type.name);
      };
      bounds.push_back({column.name, fact->second.key, as_column(fact->second.lower), as_column(fact->second.upper)});
    }
    return bounds;
  }

  const Columns& columns_;
};

}  // namespace

Rows ForKeys(const Rows& rows, const std::vector<ColumnId>& key, const Columns& columns) {
  Facts facts;
  std::vector<std::pair<ColumnId, ColumnId>> matched;
  for (const ColumnId column : key) {
    facts[column] = {NameOf(column), column};
    matched.emplace_back(column, column);
  }
  const Bounder bounder(columns);
  const Rows bounded = bounder.Apply(rows, std::move(facts));
  return rows->kind == Kind::kScan ? bounded : bounder.WithKeys(bounded, matched);
}

Rows NearChanges(const Rows& rows, const Columns& columns) {
  const Bounder bounder(columns);
  return bounder.Apply(rows, bounder.FactsOf(rows));
}

Definition StoredColumn(ColumnId column, const std::string& name, const SqlType& type) {
  return {.column = column, .value = {fmt::format("CAST({} AS {})", QuoteName(name), type.name)}, .name = name};
}

}  // namespace lakefeed::incremental
