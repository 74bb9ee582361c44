#include "sql/incremental/step.h"

#include <algorithm>

#include "base/text.h"

namespace lakefeed::incremental {
namespace {

using Kind = Operator::Kind;

// What an operator does that spreads the change of a scan below it over all rows; empty if nothing.
std::string SpreadBy(const Operator& rows, int scan) {
  const bool is_on_right = rows.inputs.size() == 2 && rows.inputs[1]->scans.contains(scan);
  if (rows.kind == Kind::kLimit) return "a LIMIT picks among all rows";
  if (rows.kind == Kind::kWindow && rows.keys.empty()) return "no column partitions all its windows";
  if (rows.kind == Kind::kAggregate && rows.PartitionColumns().empty()) return "it has a total over all rows";
  if (rows.IsOuterJoin("FULL")) return "it needs the coalesce() of a FULL JOIN's two keys to tell which rows change";
  if (rows.kind == Kind::kOuterJoin && is_on_right) return "its columns come from the padded side of an outer join";
  if (rows.kind == Kind::kSubquery && is_on_right) return "a subquery over that table bears on all rows";
  return "";
}

std::string Listed(const std::vector<ColumnId>& some, const Columns& all) {
  std::vector<std::string> names;
  for (const ColumnId column : some) {
    if (!std::ranges::contains(names, all[column].name)) names.push_back(all[column].name);
  }
  return Join(names, ", ");
}

}  // namespace

Step::Choice Step::Choose(const std::function<TableChange(TableId)>& change_of,
                          const std::function<bool(ColumnId)>& can_find_by) const {
  ColumnSet key = winner_key.value_or(ColumnSet(std::from_range, columns));
  std::erase_if(key, [&](ColumnId column) { return !can_find_by(column); });
  const ColumnSet groups = Common(key, rows->PartitionColumns());
  bool is_linear = true;
  bool only_gains = true;
  for (const Scan& scan : scans) {
    const TableChange change = change_of(scan.table);
    if (!change.gains_rows && !change.loses_rows) continue;
    is_linear &= scan.term != nullptr;
    only_gains &= !change.loses_rows;
    key = Common(key, scan.probe->columns);
  }
  if (is_linear && partials.empty() && only_gains && !winner_key) return {Strategy::kAppend};
  if (is_linear && !partials.empty() && (only_gains || can_subtract))
    return {Strategy::kMerge, {std::from_range, groups}};
  if (!finest_key.empty() && Includes(key, finest_key)) key = finest_key;
  return {key.empty() ? Strategy::kWhole : Strategy::kKeys, {std::from_range, key}};
}

std::string Step::CauseOfWhole(TableId table) const {
  std::string cause;
  for (const Scan& scan : scans) {
    VisitOperators(rows, [&](const Operator& part) {
      if (cause.empty() && scan.table == table && part.scans.contains(scan.number)) cause = SpreadBy(part, scan.number);
    });
  }
  if (!cause.empty()) return cause;
  return winner_key ? "no column of the target's `key` tells which rows change"
                    : "none of its stored columns tells which rows change";
}

std::string Step::Describe(const Columns& all) const {
  Rows top = rows;
  while (!top->is_blocking() && top->inputs.size() == 1) top = top->inputs[0];
  const std::string keys = Listed(top->keys, all);
  const std::string by = keys.empty() ? "" : " by " + keys;
  std::vector<ColumnId> made;
  for (const Definition& definition : top->definitions) made.push_back(definition.column);
  switch (top->kind) {
    case Kind::kAggregate: return made.empty() ? "distinct " + keys : Listed(made, all) + by;
    case Kind::kWindow: return Listed(made, all) + by;
    case Kind::kDistinctOn: return "one row" + by;
    case Kind::kLimit: return "the rows of a LIMIT";
    case Kind::kSetOperation: return "the rows of " + top->clause.sql;
    default: return top->inputs.empty() ? "rows" : "joined rows";
  }
}

}  // namespace lakefeed::incremental
