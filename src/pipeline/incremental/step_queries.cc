#include "pipeline/incremental/step_queries.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "sql/duckdb/duckdb_types.h"
#include "sql/incremental/bounds.h"
#include "sql/incremental/cutter.h"
#include "sql/incremental/render.h"
#include "sql/incremental/resolver.h"
#include "sql/sql_text.h"

namespace lakefeed {
namespace {

using incremental::ColumnId;
using incremental::NameOf;
using incremental::NamesOf;
using incremental::Version;

// More ranges than this are joined with their neighbours, to keep a filter quick.
constexpr size_t kBoundRangesMax = 64;
// Stands for the step's own kept table.
constexpr incremental::TableId kOwnTable = -2;

std::string UnionOf(const std::vector<std::string>& queries) { return "(" + Join(queries, ") UNION ALL (") + ")"; }

size_t PlaceOf(const std::string& column, const Relation& relation) {
  const auto place = relation.schema.Named(column).or_else([&] { return duck::ForSql(relation.schema).Named(column); });
  Require(place.has_value(), "a table has the columns that its plan reads");
  return place.value_or(0);
}

}  // namespace

Relation Counted(Relation relation, Filter bounds, std::atomic<int64_t>& rows_read) {
  relation.scan = [scan = std::move(relation.scan), bounds = std::move(bounds), &rows_read](
                      const std::vector<size_t>& columns, const Filter& filter) {
    Filter both = bounds;
    if (filter != Filter()) both.parts.push_back(filter);
    RelationScan counted = scan(columns, both);
    counted.new_worker = [new_worker = std::move(counted.new_worker), &rows_read] {
      return BatchStream([stream = new_worker(), &rows_read] {
        RowBatch rows = stream();
        rows_read += rows ? LengthOf(rows) : 0;
        return rows;
      });
    };
    return counted;
  };
  return relation;
}

StepQueries::StepQueries(const incremental::Plan& plan, const incremental::Step& step,
                         const std::vector<TableRows>& tables, SqlEngine& engine, std::atomic<int64_t>& rows_read,
                         int64_t memory_bytes)
    : plan_(plan), step_(step), tables_(tables), engine_(engine), rows_read_(rows_read), memory_bytes_(memory_bytes) {}

std::string StepQueries::Render(const incremental::Rows& rows, const std::vector<ColumnId>& columns,
                                const Relation& small, const Relation* own) {
  std::map<std::pair<std::string, std::string>, Filter> filters;
  return incremental::Render(rows, columns, [&](const incremental::Operator& scan, const auto&) {
    if (scan.table == incremental::kKeysTable) return engine_.ScanOf(small);
    if (scan.version == Version::kChanged) return engine_.ScanOf(Counted(small, {}, rows_read_));
    const TableRows* const table = scan.table == kOwnTable ? nullptr : &tables_[scan.table];
    const bool has_changed = table != nullptr && (table->change.gains_rows || table->change.loses_rows);
    Relation relation =
        table == nullptr ? *own : (scan.version == Version::kBefore && has_changed ? table->before() : table->after());
    Filter bounds;
    for (const incremental::Bound& bound : scan.bounds) {
      const size_t column = PlaceOf(bound.column, relation);
      const auto [filter, is_new] = filters.try_emplace({bound.key, bound.upper});
      if (is_new) filter->second = FilterOf(bound, relation.schema.fields[column].type, small);
      if (bound.column != incremental::kArrivalColumn) bounds.parts.push_back(OnColumn(filter->second, column));
    }
    return engine_.ScanOf(Counted(std::move(relation), std::move(bounds), rows_read_));
  });
}

Filter StepQueries::FilterOf(const incremental::Bound& bound, const Type& type, const Relation& small) {
  if (!bound.upper.empty()) return RangesOf(bound, type, small);
  const size_t key = PlaceOf(bound.key, small);
  ValueList values(small.schema.fields[key].type);
  ReadRelation(small, {key}, [&](const RowBatch& rows) { values.Add(ChildOf(rows, 0)); });
  return values.ToFilter(0);
}

Filter StepQueries::RangesOf(const incremental::Bound& bound, const Type& type, const Relation& small) {
  const std::string query = fmt::format("SELECT DISTINCT {}, {}, {} IS NULL FROM {} ORDER BY 1", bound.lower,
                                        bound.upper, QuoteName(bound.key), engine_.ScanOf(small));
  std::vector<std::pair<Scalar, Scalar>> ranges;
  Filter any{.op = Filter::Op::kAny};
  bool is_bounded = true;
  engine_.Stream(query, {.fields = {{"lower", type}, {"upper", type}, {"is_null", {TypeKind::kBool}}}}, true,
                 [&](const RowBatch& rows) {
                   for (int64_t row = 0; row < LengthOf(rows); ++row) {
                     if (ScalarAt(ChildOf(rows, 2), {TypeKind::kBool}, row) == Scalar(Int128{1})) {
                       any.parts.push_back({Filter::Op::kIsNull});
                       continue;
                     }
                     ranges.emplace_back(ScalarAt(ChildOf(rows, 0), type, row), ScalarAt(ChildOf(rows, 1), type, row));
                     is_bounded &= !IsNull(ranges.back().first) && !IsNull(ranges.back().second);
                   }
                 });
  for (const auto near : ranges | std::views::chunk(ranges.size() / kBoundRangesMax + 1)) {
    any.parts.push_back({.parts = {{Filter::Op::kAtLeast, 0, near.front().first},
                                   {Filter::Op::kAtMost, 0, std::ranges::max(near | std::views::values)}}});
  }
  return is_bounded ? any : Filter();
}

SpooledRows StepQueries::Collect(const std::string& query, const std::vector<ColumnId>& columns) {
  Schema schema;
  for (const ColumnId column : columns)
    schema.fields.push_back({NameOf(column), duck::ForSql(plan_.columns[column].type.stored.value_or(Type()))});
  SpooledRows rows(schema, memory_bytes_);
  engine_.Stream(query, schema, false, [&](const RowBatch& batch) { rows.Add(batch); });
  return rows;
}

std::string StepQueries::Whole() { return Render(step_.rows, step_.columns, {}); }

std::string StepQueries::Appended() {
  std::vector<std::string> terms;
  for (const incremental::Step::Scan& scan : step_.scans) {
    if (tables_[scan.table].change.gains_rows)
      terms.push_back(Render(scan.term, step_.columns, tables_[scan.table].added));
  }
  return UnionOf(terms);
}

std::string StepQueries::OfKeys(const std::vector<ColumnId>& key, const Relation& keys) {
  return Render(ForKeys(step_.rows, key, plan_.columns), step_.columns, keys);
}

SpooledRows StepQueries::FindKeys(const std::vector<ColumnId>& key) {
  std::vector<std::string> probes;
  for (const incremental::Step::Scan& scan : step_.scans) {
    const TableRows& table = tables_[scan.table];
    const auto [gains, loses] = table.change;
    if (gains || loses)
      probes.push_back(
          Render(scan.probe, key,
                 gains && loses ? BothOf(table.added, table.removed) : (gains ? table.added : table.removed)));
  }
  return Collect(fmt::format("SELECT DISTINCT * FROM ({})", UnionOf(probes)), key);
}

SpooledRows StepQueries::FindChanges() {
  std::vector<std::string> negated;
  for (const ColumnId column : step_.columns)
    negated.push_back((std::ranges::contains(step_.rows->keys, column) ? "" : "-") + NameOf(column));
  std::vector<std::string> terms;
  for (const incremental::Step::Scan& scan : step_.scans) {
    const TableRows& table = tables_[scan.table];
    if (table.change.gains_rows) terms.push_back(Render(scan.term, step_.columns, table.added));
    if (table.change.loses_rows)
      terms.push_back(
          fmt::format("SELECT {} FROM ({})", Join(negated, ", "), Render(scan.term, step_.columns, table.removed)));
  }
  return Collect(UnionOf(terms), step_.columns);
}

std::string StepQueries::Merged(const Relation& stored, const Relation& changes, const std::vector<ColumnId>& key) {
  incremental::Operator changed{.kind = incremental::Operator::Kind::kScan, .table = incremental::kKeysTable};
  std::vector<std::string> items;
  for (const ColumnId column : step_.columns) {
    const SqlType& type = plan_.columns[column].type;
    changed.definitions.push_back(incremental::StoredColumn(column, NameOf(column), type));
    const auto partial = std::ranges::find(step_.partials, column, &incremental::Step::Partial::column);
    items.push_back(partial == step_.partials.end()
                        ? NameOf(column)
                        : fmt::format("CAST({}({}) AS {})", partial->merge, NameOf(column), type.name));
  }
  const incremental::Rows own = ForKeys(Make(ScanOfStep(step_, kOwnTable, plan_.columns)), key, plan_.columns);
  const std::string both =
      UnionOf({Render(own, step_.columns, changes, &stored), Render(Make(changed), step_.columns, changes)});
  // A total over no rows still has its one row.
  const std::string groups =
      step_.rows->keys.empty()
          ? ""
          : fmt::format("GROUP BY {} HAVING sum({}) <> 0", NamesOf(step_.rows->keys), NameOf(step_.partials[0].column));
  return fmt::format("SELECT {} FROM ({}) {}", Join(items, ", "), both, groups);
}

}  // namespace lakefeed
