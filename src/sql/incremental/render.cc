#include "sql/incremental/render.h"

#include <algorithm>

#include "base/text.h"

namespace lakefeed::incremental {
namespace {

using Kind = Operator::Kind;

// An unnest makes rows, and EXCEPT and INTERSECT compare all their columns, so those count even if nothing reads them.
std::vector<const Definition*> NeededDefinitions(const Operator& rows, const ColumnSet& needed) {
  std::vector<const Definition*> definitions;
  for (const Definition& definition : rows.definitions) {
    const bool is_fenced = rows.kind == Kind::kExtend && std::ranges::contains(rows.keys, definition.column);
    if (needed.contains(definition.column) || definition.unnests || is_fenced ||
        (rows.kind == Kind::kSetOperation && !rows.is_union_all()))
      definitions.push_back(&definition);
  }
  return definitions;
}

// Whether the operator adds nothing that is needed to the rows of its first input.
bool IsIdle(const Operator& rows, const ColumnSet& needed) {
  if (rows.kind == Kind::kProject) return true;
  if (rows.may_be_left_out) return Common(needed, rows.inputs[1]->columns).empty();
  if (rows.kind == Kind::kSubquery && rows.definitions.empty()) return false;
  return (rows.kind == Kind::kExtend || rows.kind == Kind::kWindow || rows.kind == Kind::kSubquery) &&
         NeededDefinitions(rows, needed).empty();
}

std::string TestsOf(const std::vector<Condition>& conditions) {
  std::string tests;
  for (const Condition& condition : conditions)
    tests += fmt::format("{}({})", tests.empty() ? "" : " AND ", condition.test.sql);
  return tests.empty() ? "true" : tests;
}

class Renderer {
 public:
  explicit Renderer(const ScanRenderer& scan_of) : scan_of_(scan_of) {}

  std::string Select(const Operator& rows, const std::vector<ColumnId>& columns) const {
    const ColumnSet needed(std::from_range, columns);
    const std::vector<ColumnSet> below = NeededOfInputs(rows, needed);
    const auto input = [&](size_t i) {
      return fmt::format("({})", Select(*rows.inputs[i], {std::from_range, below[i]}));
    };
    if (IsIdle(rows, needed)) {
      return below[0] == needed ? Select(*rows.inputs[0], columns)
                                : fmt::format("SELECT {} FROM {}", OrOne(NamesOf(columns)), input(0));
    }
    const std::string list = List(rows, columns);
    switch (rows.kind) {
      case Kind::kScan: return fmt::format("SELECT {} FROM {}", list, scan_of_(rows, NeededDefinitions(rows, needed)));
      case Kind::kConstant:
        return fmt::format("SELECT {} FROM ({}) t({})", list, rows.clause.sql,
                           NamesOf({std::from_range, rows.columns}));
      case Kind::kJoin: {
        std::vector<std::string> inputs;
        while (inputs.size() < rows.inputs.size()) inputs.push_back(input(inputs.size()));
        return fmt::format("SELECT {} FROM {} WHERE {}", list, Join(inputs, ", "), TestsOf(rows.conditions));
      }
      case Kind::kOuterJoin:
        return fmt::format("SELECT {} FROM {} {} JOIN {} ON {}", list, input(0), rows.clause.sql, input(1),
                           TestsOf(rows.conditions));
      case Kind::kExtend: return Extend(rows, columns, input(0));
      case Kind::kSubquery:
        return fmt::format("SELECT {} FROM {}{}", list, input(0),
                           rows.definitions.empty() ? " WHERE " + Subquery(rows) : "");
      case Kind::kAggregate: return Aggregate(rows, columns, input(0));
      case Kind::kDistinctOn:
        return fmt::format("SELECT DISTINCT ON ({}) {} FROM {} {}", NamesOf(rows.keys), list, input(0),
                           rows.clause.sql);
      case Kind::kSetOperation: return SetOperation(rows, columns, {input(0), input(1)});
      default: return fmt::format("SELECT {} FROM {} {}", list, input(0), rows.clause.sql);
    }
  }

 private:
  static std::string OrOne(const std::string& list) { return list.empty() ? "1" : list; }

  std::string List(const Operator& rows, const std::vector<ColumnId>& columns) const {
    std::vector<std::string> items;
    for (const ColumnId column : columns) {
      const auto made = std::ranges::find(rows.definitions, column, &Definition::column);
      if (made == rows.definitions.end() || rows.kind == Kind::kConstant || rows.kind == Kind::kSetOperation) {
        items.push_back(NameOf(column));
      } else {
        items.push_back(
            fmt::format("{} AS {}", rows.kind == Kind::kSubquery ? Subquery(rows) : made->value.sql, NameOf(column)));
      }
    }
    return OrOne(Join(items, ", "));
  }

  std::string Subquery(const Operator& rows) const {
    return fmt::format("({}({}){})", rows.clause.sql, Select(*rows.inputs[1], rows.keys), rows.closing);
  }

  std::string Extend(const Operator& rows, const std::vector<ColumnId>& columns, const std::string& input) const {
    std::vector<ColumnId> all = columns;
    for (const Definition& definition : rows.definitions) {
      if (definition.unnests && !std::ranges::contains(all, definition.column)) all.push_back(definition.column);
    }
    const std::string select = fmt::format("SELECT {} FROM {}", List(rows, all), input);
    return all == columns ? select : fmt::format("SELECT {} FROM ({})", OrOne(NamesOf(columns)), select);
  }

  std::string Aggregate(const Operator& rows, const std::vector<ColumnId>& columns, const std::string& input) const {
    if (rows.keys.empty())
      return fmt::format("SELECT {} FROM {}", columns.empty() ? "count(*)" : List(rows, columns), input);
    std::vector<std::string> sets;
    sets.reserve(rows.sets.size());
    for (const std::vector<ColumnId>& set : rows.sets) sets.push_back(fmt::format("({})", NamesOf(set)));
    return fmt::format("SELECT {} FROM {} GROUP BY {}", List(rows, columns), input,
                       sets.empty() ? NamesOf(rows.keys) : fmt::format("GROUPING SETS ({})", Join(sets, ", ")));
  }

  std::string SetOperation(const Operator& rows, const std::vector<ColumnId>& columns,
                           std::vector<std::string> sides) const {
    for (size_t side = 0; side < sides.size(); ++side) {
      std::vector<std::string> items;
      for (const Definition* definition : NeededDefinitions(rows, {std::from_range, columns})) {
        const ColumnId origin = definition->origins[side];
        items.push_back(fmt::format("CAST({} AS {}) AS {}", origin == kNoColumn ? "NULL" : NameOf(origin),
                                    definition->name, NameOf(definition->column)));
      }
      sides[side] = fmt::format("SELECT {} FROM {}", OrOne(Join(items, ", ")), sides[side]);
    }
    return fmt::format("SELECT {} FROM ({} {} {})", List(rows, columns), sides[0], rows.clause.sql, sides[1]);
  }

  const ScanRenderer& scan_of_;
};

}  // namespace

std::string Render(const Rows& rows, const std::vector<ColumnId>& columns, const ScanRenderer& scan_of) {
  return Renderer(scan_of).Select(*rows, columns);
}

std::vector<ColumnSet> NeededOfInputs(const Operator& rows, const ColumnSet& needed) {
  ColumnSet read = needed;
  if (rows.kind == Kind::kExtend) read.insert_range(rows.keys);
  if (!IsIdle(rows, needed)) {
    read.insert_range(rows.clause.reads);
    read.insert_range(rows.keys);
    for (const Condition& condition : rows.conditions) read.insert_range(condition.test.reads);
    for (const Rows& input : rows.inputs) read.insert_range(input->outer);
  }
  for (const Definition* definition : NeededDefinitions(rows, needed)) {
    read.insert_range(definition->value.reads);
    read.insert_range(definition->origins);
  }
  std::vector<ColumnSet> below;
  below.reserve(rows.inputs.size());
  for (const Rows& input : rows.inputs) below.push_back(Common(read, input->columns));
  return below;
}

Rows Pruned(const Rows& rows, const ColumnSet& needed) {
  const std::vector<ColumnSet> below = NeededOfInputs(*rows, needed);
  if (IsIdle(*rows, needed) && (rows->kind != Kind::kExtend || rows->keys.empty()))
    return Pruned(rows->inputs[0], below[0]);
  Operator pruned = *rows;
  for (size_t i = 0; i < below.size(); ++i) pruned.inputs[i] = Pruned(rows->inputs[i], below[i]);
  // A constant's columns go by their positions, and a full join's merged ones need nothing more.
  if (rows->kind == Kind::kConstant || rows->kind == Kind::kOuterJoin) return Make(std::move(pruned));
  pruned.definitions.clear();
  for (const Definition* definition : NeededDefinitions(*rows, needed)) pruned.definitions.push_back(*definition);
  return Make(std::move(pruned));
}

}  // namespace lakefeed::incremental
