#include "sql/incremental/cutter.h"

#include <algorithm>
#include <map>

#include "base/checksum.h"
#include "base/text.h"
#include "sql/duckdb/duckdb_types.h"
#include "sql/incremental/bounds.h"
#include "sql/incremental/changes.h"
#include "sql/incremental/render.h"
#include "sql/sql_text.h"

namespace lakefeed::incremental {
namespace {

using Kind = Operator::Kind;

constexpr std::array kSums = {"sum", "count_if", "countif"};
constexpr std::array kAverages = {"avg", "mean"};
constexpr std::array kOwnMergers = {"min", "max", "bool_and", "bool_or"};

// Whether an operator only filters its one input, or computes columns from it.
bool IsRowWise(const Operator& rows) {
  return (rows.kind == Kind::kExtend && std::ranges::all_of(rows.definitions, &Definition::is_steady)) ||
         (rows.kind == Kind::kJoin && rows.inputs.size() == 1);
}

// The first operator at or below `rows` that is not row-wise.
Rows BelowRowWise(const Rows& rows) { return IsRowWise(*rows) ? BelowRowWise(rows->inputs[0]) : rows; }

class Cutter {
 public:
  Cutter(const CutRules& rules, QueryBuilder& builder) : rules_(rules), builder_(builder) {}

  std::vector<Step> Cut(const Rows& rows, const ColumnSet& needed) {
    next_scan_ = rows->scans.empty() ? 0 : *rows->scans.rbegin() + 1;
    // A last step that lacks the columns by which its rows are found would always run whole.
    const ColumnSet partition =
        BelowRowWise(rows)->is_blocking() ? BelowRowWise(rows)->PartitionColumns() : ColumnSet();
    const bool lacks_key = !partition.empty() && Common(partition, rules_.winner_key.value_or(needed)).empty();
    const bool must_keep = lacks_key || (rules_.winner_key && rows->reads_lookup && IsLinear(rows));
    Step last{.rows = Rewrite(Pruned(rows, needed), needed, !must_keep),
              .columns = {std::from_range, needed},
              .winner_key = rules_.winner_key};
    Complete(last);
    steps_.push_back(std::move(last));
    return std::move(steps_);
  }

 private:
  // `ends_step` says that only row-wise operators lie between `rows` and the end of its step.
  Rows Rewrite(const Rows& rows, const ColumnSet& needed, bool ends_step) {
    if (rows->scans.empty()) return rows;
    if (rows->outer.empty()) {
      if (const Rows kept = TryToKeep(rows, needed, ends_step)) return kept;
    }
    const std::vector<ColumnSet> below = NeededOfInputs(*rows, needed);
    std::vector<Rows> inputs;
    const bool is_last_list = rows->kind == Kind::kExtend;
    for (const Rows& input : rows->inputs)
      inputs.push_back(Rewrite(input, below[inputs.size()], ends_step && (IsRowWise(*rows) || is_last_list)));
    return WithInputs(rows, std::move(inputs));
  }

  // Returns what takes the place of `rows` if they are kept, in whole or in part; or null.
  Rows TryToKeep(const Rows& rows, ColumnSet needed, bool ends_step) {
    if (rows->reads_lookup && IsLinear(rows)) return ends_step ? rows : Keep(rows, needed, false);
    if (rows->kind == Kind::kAggregate && CanSplit(*rows)) return Split(rows, needed);
    const Rows blocking = BelowRowWise(rows);
    if (ends_step || !rules_.may_keep || !blocking->is_blocking() || CanSplit(*blocking)) return nullptr;
    for (const ColumnId column : blocking->PartitionColumns()) {
      if (columns()[column].can_be_key()) needed.insert(column);
    }
    return Keep(rows, needed, true);
  }

  Rows Keep(const Rows& rows, ColumnSet needed, bool cuts_inside) {
    const auto can_store = [&](ColumnId column) { return columns()[column].type.stored && !columns()[column].is_null; };
    const auto any = std::ranges::find_if(rows->columns, can_store);
    if (needed.empty() && any != rows->columns.end()) needed.insert(*any);
    if (needed.empty() || !std::ranges::all_of(needed, can_store)) return nullptr;
    return Add({.rows = cuts_inside ? Rewrite(rows, needed, true) : rows, .columns = {std::from_range, needed}});
  }

  bool CanSplit(const Operator& rows) const {
    const auto is_stored = [&](ColumnId column) { return columns()[column].type.stored && !columns()[column].is_null; };
    const auto merges = [&](const Definition& made) {
      const Type type = columns()[made.column].type.stored.value_or(Type());
      if (std::ranges::contains(kSums, made.name)) return type.is_number();
      if (std::ranges::contains(kAverages, made.name)) return type.kind == TypeKind::kDouble;
      return is_stored(made.column) &&
             (made.name == "count" || made.name == "count_star" || std::ranges::contains(kOwnMergers, made.name));
    };
    return rules_.may_keep && rows.kind == Kind::kAggregate && !rows.is_distinct && rows.sets.empty() &&
           std::ranges::all_of(rows.keys, is_stored) && std::ranges::all_of(rows.definitions, merges);
  }

  // Keeps partial results for each group, and computes the aggregates from those.
  Rows Split(const Rows& rows, const ColumnSet& needed) {
    Step step;
    Operator partial{.kind = Kind::kAggregate, .keys = rows->keys};
    const auto add = [&](const std::string& function, const Definition& of, const std::string& merge) {
      const Expression value{function + of.value.sql.substr(of.value.sql.find('(')), of.value.reads};
      const auto known =
          std::ranges::find(partial.definitions, value.sql, [](const Definition& made) { return made.value.sql; });
      if (known != partial.definitions.end()) return known->column;
      const ColumnId column = builder_.NewColumn(function == "count_star" ? "count" : function);
      partial.definitions.push_back({.column = column, .value = value, .is_steady = false});
      step.partials.push_back({column, merge});
      return column;
    };
    add("count_star", {.value = {"()"}}, "sum");
    Operator finish{.kind = Kind::kExtend};
    for (const Definition& made : rows->definitions) {
      if (!needed.contains(made.column)) continue;
      const bool is_average = std::ranges::contains(kAverages, made.name);
      const bool is_own = std::ranges::contains(kOwnMergers, made.name);
      const ColumnId total = add(is_average ? "sum" : made.name, made, is_own ? made.name : "sum");
      Expression value{NameOf(total), {total}};
      if (is_average || std::ranges::contains(kSums, made.name)) {
        // A sum whose last value has gone is null, and not 0.
        const ColumnId count = add("count", made, "sum");
        const std::string result =
            is_average ? fmt::format("CAST({} AS DOUBLE) / {}", value.sql, NameOf(count)) : value.sql;
        value = {fmt::format("CASE WHEN {} > 0 THEN {} END", NameOf(count), result), {total, count}};
      }
      finish.definitions.push_back({made.column, std::move(value)});
    }
    const Rows& input = rows->inputs[0];
    partial.inputs = {input};
    const Rows typed = builder_.Typed(std::move(partial));
    const bool looks_up = input->reads_lookup && IsLinear(input);
    step.rows =
        WithInputs(typed, {looks_up ? input : Rewrite(input, NeededOfInputs(*typed, typed->columns)[0], false)});
    step.columns = {std::from_range, typed->columns};
    // Real numbers do not come back to where they were: 1e20 + 1 - 1e20 is 0. Nor does a row that a tie has chosen, or
    // that a lookup table has gone into.
    step.can_subtract = step.rows->inputs[0]->is_steady && !input->reads_lookup &&
                        std::ranges::all_of(step.partials, [&](const Step::Partial& each) {
                          return each.merge == "sum" && columns()[each.column].can_be_key();
                        });
    finish.inputs = {Add(std::move(step))};
    groups_[finish.inputs[0]->scan] = {std::from_range, rows->keys};
    return Make(std::move(finish));
  }

  // Adds a kept step, unless an equal one is there, and returns the scan of its table.
  Rows Add(Step step) {
    Complete(step);
    const size_t index = std::ranges::find(steps_, step.signature, &Step::signature) - steps_.begin();
    if (index < steps_.size()) step.schema = steps_[index].schema;
    Operator scan = ScanOfStep(step, static_cast<TableId>(rules_.sources.size() + index), columns());
    scan.scan = next_scan_++;
    if (index == steps_.size()) steps_.push_back(std::move(step));
    return Make(std::move(scan));
  }

  void Complete(Step& step) {
    for (const ColumnId id : step.columns) {
      const Column& column = columns()[id];
      const std::string name = column.source.empty() ? column.name : column.source + "_" + column.name;
      step.schema
          .Add({name.empty() ? "value" : name, duck::ForSql(column.type.stored.value_or(Type{TypeKind::kString}))})
          .origin.reset();
    }
    VisitOperators(step.rows, [&](const Operator& scan) {
      if (scan.kind != Kind::kScan || scan.scan < 0) return;
      Rows term = TermOf(step.partials.empty() ? step.rows : step.rows->inputs[0], scan.scan);
      if (term) term = NearChanges(term, columns());
      if (term && !step.partials.empty()) term = WithInputs(step.rows, {term});
      step.scans.push_back(
          {scan.table, scan.scan, term, NearChanges(ProbeOf(step.rows, scan.scan, columns()), columns())});
    });
    if (step.scans.size() == 1 && groups_.contains(step.scans[0].number))
      step.finest_key = groups_.at(step.scans[0].number);
    step.signature = SignatureOf(step);
    RequireTypes(step);
  }

  std::string SignatureOf(const Step& step) const {
    const std::string sql = Render(step.rows, step.columns, [&](const Operator& scan, const auto&) {
      const auto table = static_cast<size_t>(scan.table);
      return table < rules_.sources.size()
                 ? QuoteName(FoldCase(rules_.sources[table])) + (scan.scan < 0 ? " lookup" : "")
                 : steps_[table - rules_.sources.size()].signature;
    });
    std::map<ColumnId, size_t> numbers;
    const auto renumber = [&](ColumnId column) {
      return fmt::format("#{}", numbers.emplace(column, numbers.size()).first->second);
    };
    return fmt::format("{:016x}", Hash64(WithColumnsRenamed(sql, renumber)));
  }

  // The types were found for one operator at a time, and rows are read and written by them.
  void RequireTypes(const Step& step) const {
    const auto nulls = [&](const Operator&, const std::vector<const Definition*>& read) {
      std::string list = "1";
      for (const Definition* column : read)
        list += fmt::format(", {} AS {}", builder_.NullOf(column->column), QuoteName(column->name));
      return fmt::format("(SELECT {})", list);
    };
    const std::vector<SqlType> types = builder_.engine().TypesOf(Render(step.rows, step.columns, nulls));
    for (size_t i = 0; i < step.columns.size(); ++i) {
      if (types.at(i).name != columns()[step.columns[i]].type.name)
        throw NotUnderstood("has a column whose type is unclear");
    }
  }

  const Columns& columns() const { return builder_.columns(); }

  const CutRules& rules_;
  QueryBuilder& builder_;
  std::vector<Step> steps_;
  std::map<int, ColumnSet>
      groups_;  // by the number of a scan of partial results: the columns that those are grouped by
  int next_scan_ = 0;
};

}  // namespace

std::vector<Step> CutIntoSteps(const Rows& rows, const ColumnSet& columns, const CutRules& rules,
                               QueryBuilder& builder) {
  return Cutter(rules, builder).Cut(rows, columns);
}

Operator ScanOfStep(const Step& step, TableId table, const Columns& columns) {
  Operator scan{.kind = Kind::kScan, .table = table};
  for (size_t i = 0; i < step.columns.size(); ++i)
    scan.definitions.push_back(
        StoredColumn(step.columns[i], step.schema.fields[i].name, columns[step.columns[i]].type));
  return scan;
}

bool IsLinear(const Rows& rows) {
  return !rows->scans.empty() &&
         std::ranges::all_of(rows->scans, [&](int scan) { return TermOf(rows, scan) != nullptr; });
}

}  // namespace lakefeed::incremental
