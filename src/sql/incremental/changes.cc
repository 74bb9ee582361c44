#include "sql/incremental/changes.h"

#include <algorithm>
#include <utility>

namespace lakefeed::incremental {
namespace {

using Kind = Operator::Kind;

Rows AtVersions(const Rows& rows, int changed) {
  if (rows->scans.empty()) return rows;
  Operator copy = *rows;
  if (rows->kind == Kind::kScan && rows->scan >= changed)
    copy.version = rows->scan == changed ? Version::kChanged : Version::kBefore;
  for (Rows& input : copy.inputs) input = AtVersions(input, changed);
  return Make(std::move(copy));
}

// The index of the input that has the scan; past the last if none has.
size_t InputWith(const Operator& rows, int scan) {
  return std::ranges::find_if(rows.inputs, [&](const Rows& input) { return input->scans.contains(scan); }) -
         rows.inputs.begin();
}

// The rows of one side of a set operation or a full join, in the columns that the operator makes of them.
Rows AsMadeBy(const Operator& rows, size_t side, Rows input, const std::function<bool(const Definition&)>& is_wanted) {
  Operator extend{.kind = Kind::kExtend};
  ColumnSet made;
  for (const Definition& definition : rows.definitions) {
    const ColumnId origin = definition.origins[side];
    if ((origin != kNoColumn && !input->columns.contains(origin)) || !is_wanted(definition)) continue;
    const std::string value = origin == kNoColumn ? "NULL" : NameOf(origin);
    extend.definitions.push_back({.column = definition.column,
                                  .value = {fmt::format("CAST({} AS {})", value, definition.name),
                                            origin == kNoColumn ? ColumnSet() : ColumnSet{origin}},
                                  .origins = {origin}});
    made.insert(definition.column);
  }
  extend.inputs = {std::move(input)};
  return Projected(Make(std::move(extend)), made);
}

Rows Term(const Rows& rows, int scan) {
  if (rows->kind == Kind::kScan) return rows;
  const size_t side = InputWith(*rows, scan);
  const bool is_one_sided = rows->kind == Kind::kOuterJoin || rows->kind == Kind::kSubquery;
  if (rows->is_blocking() || rows->IsOuterJoin("FULL") || (is_one_sided && side > 0)) return nullptr;
  std::vector<Rows> inputs = rows->inputs;
  inputs[side] = Term(inputs[side], scan);
  if (!inputs[side]) return nullptr;
  // The other side of a union has no part in this scan's change.
  if (rows->is_union_all()) return AsMadeBy(*rows, side, inputs[side], [](const Definition&) { return true; });
  return WithInputs(rows, std::move(inputs));
}

// For a part of the query that lacks the changed scan, gives all rows that it could have in any run, since a tie may
// fall otherwise than it did when the stored rows were computed. `outer` are the columns from outside that may be read.
class Prober {
 public:
  Prober(int scan, const Columns& columns) : scan_(scan), columns_(columns) {}

  Rows Probe(const Rows& rows, const ColumnSet& outer) const {
    if (!HasChange(rows) && rows->is_steady && Includes(outer, rows->outer)) return rows;
    switch (rows->kind) {
      case Kind::kScan: return Scan(rows);
      case Kind::kConstant: return Anything();
      case Kind::kJoin: return InnerJoin(rows->inputs, rows->conditions, outer);
      case Kind::kOuterJoin: return OuterJoin(*rows, outer);
      case Kind::kExtend: return Extend(*rows, outer);
      case Kind::kProject: return Projected(Probe(rows->inputs[0], outer), rows->columns);
      case Kind::kSubquery: return Subquery(*rows, outer);
      case Kind::kSetOperation: return OneSideOf(*rows, outer);
      default: return Blocking(rows, outer);
    }
  }

 private:
  bool HasChange(const Rows& rows) const { return rows->scans.contains(scan_); }

  // One row that says nothing, and so agrees with any.
  static Rows Anything() {
    constexpr ColumnId kUnused = INT32_MAX;
    return Projected(Make({.kind = Kind::kConstant, .definitions = {{kUnused}}, .clause = {"SELECT 1"}}), {});
  }

  static ColumnSet Both(ColumnSet one, const ColumnSet& other) {
    one.insert_range(other);
    return one;
  }

  static Rows Scan(const Rows& scan) {
    Operator steady = *scan;
    std::erase_if(steady.definitions, [](const Definition& column) { return !column.is_steady; });
    return Make(std::move(steady));
  }

  Rows Extend(const Operator& rows, const ColumnSet& outer) const {
    Operator extend{.kind = Kind::kExtend, .inputs = {Probe(rows.inputs[0], outer)}, .definitions = rows.definitions};
    const ColumnSet known = Both(outer, extend.inputs[0]->columns);
    const auto is_unknown = [&](const Definition& made) {
      return !made.is_steady || !Includes(known, made.value.reads);
    };
    // Several unnests pad each other with nulls, so none gives the same rows without the others.
    const bool loses_unnest =
        std::ranges::any_of(rows.definitions, [&](const Definition& made) { return made.unnests && is_unknown(made); });
    std::erase_if(extend.definitions,
                  [&](const Definition& made) { return is_unknown(made) || (made.unnests && loses_unnest); });
    return Make(std::move(extend));
  }

  Rows Blocking(const Rows& rows, const ColumnSet& outer) const {
    Rows input = Probe(rows->inputs[0], outer);
    if (!HasChange(rows) && rows->kind != Kind::kAggregate) return input;
    // A group of no keys is there even if no row is.
    const bool is_total = rows->keys.empty() || std::ranges::contains(rows->sets, std::vector<ColumnId>());
    if (!HasChange(rows) && is_total) return Anything();
    ColumnSet partition = rows->PartitionColumns();
    std::erase_if(partition, [&](ColumnId column) { return !columns_[column].can_be_key(); });
    return Projected(std::move(input), partition);
  }

  Rows OneSideOf(const Operator& rows, const ColumnSet& outer) const {
    const size_t side = InputWith(rows, scan_);
    if (side == rows.inputs.size()) return Anything();
    return AsMadeBy(rows, side, Probe(rows.inputs[side], outer),
                    [&](const Definition& made) { return rows.is_union_all() || columns_[made.column].can_be_key(); });
  }

  Rows InnerJoin(const std::vector<Rows>& inputs, std::vector<Condition> conditions, const ColumnSet& outer) const {
    ColumnSet known = outer;
    std::vector<Rows> probes;
    for (const Rows& input : inputs) known.insert_range(probes.emplace_back(Probe(input, known))->columns);
    std::erase_if(conditions, [&](const Condition& condition) { return !Includes(known, condition.test.reads); });
    const size_t start =
        std::ranges::find_if(inputs, [&](const Rows& input) { return HasChange(input); }) - inputs.begin();
    const std::vector<bool> is_tied = TiedTo(start == inputs.size() ? 0 : start, probes, conditions, outer);
    Operator join{.kind = Kind::kJoin};
    known = outer;
    for (size_t i = 0; i < probes.size(); ++i) {
      if (is_tied[i]) known.insert_range(join.inputs.emplace_back(probes[i])->columns);
    }
    std::erase_if(conditions, [&](const Condition& condition) { return !Includes(known, condition.test.reads); });
    join.conditions = std::move(conditions);
    return Make(std::move(join));
  }

  // The inputs that conditions or lateral references tie to one. Any other table would make a cross product.
  static std::vector<bool> TiedTo(size_t start, const std::vector<Rows>& inputs,
                                  const std::vector<Condition>& conditions, const ColumnSet& outer) {
    std::vector<ColumnSet> ties;
    std::vector<bool> is_tied(inputs.size());
    ColumnSet reached;
    for (const Condition& condition : conditions) ties.push_back(condition.test.reads);
    for (const Rows& input : inputs) ties.push_back(Both(input->outer, input->columns));
    for (ColumnSet& tie : ties) std::erase_if(tie, [&](ColumnId column) { return outer.contains(column); });
    for (size_t known = SIZE_MAX; std::exchange(known, reached.size()) != reached.size();) {
      for (size_t i = 0; i < ties.size(); ++i) {
        const Operator* const input = i < conditions.size() ? nullptr : inputs[i - conditions.size()].get();
        const bool is_small = input != nullptr && input->scans.empty() && !input->reads_lookup && input->outer.empty();
        if (i != conditions.size() + start && !is_small && Common(reached, ties[i]).empty()) continue;
        reached.insert_range(ties[i]);
        if (input != nullptr) is_tied[i - conditions.size()] = true;
      }
    }
    return is_tied;
  }

  Rows OuterJoin(const Operator& rows, const ColumnSet& outer) const {
    // A row of a full join that changes has the changed row's value in the columns that both sides hold equal.
    if (rows.IsOuterJoin("FULL")) return OneSideOf(rows, outer);
    // On the padded side, a change may bring or take a row of nulls, so only the other side's columns are known.
    if (HasChange(rows.inputs[1]))
      return Projected(InnerJoin(rows.inputs, rows.conditions, outer), rows.inputs[0]->columns);
    Operator join = rows;
    join.inputs[0] = Probe(rows.inputs[0], outer);
    join.may_be_left_out = true;
    Rows kept = Make(std::move(join));
    const bool is_whole = rows.IsOuterJoin("LEFT") && rows.inputs[1]->is_steady && Includes(outer, kept->outer);
    return is_whole ? kept : kept->inputs[0];
  }

  Rows Subquery(const Operator& rows, const ColumnSet& outer) const {
    Operator probe = rows;
    const Rows input = probe.inputs[0] = Probe(rows.inputs[0], outer);
    const ColumnSet known = Both(outer, input->columns);
    if (!HasChange(rows.inputs[1])) {
      const bool is_whole =
          rows.inputs[1]->is_steady && Includes(known, Both(rows.inputs[1]->outer, rows.clause.reads));
      return is_whole ? Make(std::move(probe)) : input;
    }
    const Rows changed = probe.inputs[1] = Probe(rows.inputs[1], known);
    const bool compares = rows.clause.sql.ends_with("ANY") && rows.keys.size() == 1 &&
                          changed->columns.contains(rows.keys[0]) && Includes(known, rows.clause.reads);
    probe.definitions.clear();
    if (!compares) {
      // If nothing ties the rows to the change, any of them may be affected.
      if (Common(changed->outer, input->columns).empty()) return Projected(changed, {});
      probe.clause = {"EXISTS"};
      probe.keys.clear();
      probe.conditions.clear();
    } else if (!rows.definitions.empty()) {
      // A null changes the result for every row, as from true to null in NOT IN.
      probe.clause.sql = "false IS DISTINCT FROM (" + probe.clause.sql;
      probe.closing = ")";
      probe.conditions.clear();
    }
    return Make(std::move(probe));
  }

  const int scan_;
  const Columns& columns_;
};

}  // namespace

Rows TermOf(const Rows& rows, int scan) {
  const Rows term = Term(rows, scan);
  return term ? AtVersions(term, scan) : nullptr;
}

Rows ProbeOf(const Rows& rows, int scan, const Columns& columns) {
  return AtVersions(Prober(scan, columns).Probe(rows, {}), scan);
}

}  // namespace lakefeed::incremental
