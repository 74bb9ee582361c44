#include "sql/incremental/algebra.h"

#include <algorithm>
#include <charconv>

namespace lakefeed::incremental {
namespace {

using Kind = Operator::Kind;

constexpr std::string_view kColumnPrefix = "_lf";

bool HasRealNumbers(const Type& type) {
  return type.is_real() || std::ranges::any_of(type.fields, HasRealNumbers, &Field::type);
}

// How many of an operator's inputs, from the first, hand their columns on.
size_t InputsHandedOn(const Operator& made) {
  if (made.kind == Kind::kProject || made.kind == Kind::kAggregate || made.kind == Kind::kSetOperation) return 0;
  return made.kind == Kind::kSubquery || made.IsOuterJoin("SEMI") ? 1 : made.inputs.size();
}

}  // namespace

std::string NameOf(ColumnId column) { return fmt::format("{}{}", kColumnPrefix, column); }

std::string NamesOf(const std::vector<ColumnId>& columns) {
  std::string names;
  for (const ColumnId column : columns) names += (names.empty() ? "" : ", ") + NameOf(column);
  return names;
}

std::string WithColumnsRenamed(std::string_view text, const std::function<std::string(ColumnId)>& name_of) {
  std::string renamed;
  for (size_t at = 0; (at = text.find(kColumnPrefix)) != std::string_view::npos;) {
    ColumnId column = 0;
    const char* const digits = text.data() + at + kColumnPrefix.size();
    const auto [end, failure] = std::from_chars(digits, text.end(), column);
    renamed += text.substr(0, at);
    renamed += failure == std::errc() ? name_of(column) : std::string(text.data() + at, end);
    text = {end, text.end()};
  }
  return renamed += text;
}

bool Column::can_be_key() const { return type.stored && !HasRealNumbers(*type.stored); }

ColumnSet Operator::PartitionColumns() const {
  if (kind == Kind::kSetOperation) return columns;
  ColumnSet partition(std::from_range, keys);
  for (const std::vector<ColumnId>& set : sets) partition = Common(partition, {std::from_range, set});
  return partition;
}

Rows Make(Operator made) {
  made.columns = {};
  made.outer = made.clause.reads;
  made.outer.insert_range(made.keys);
  made.scans = {};
  made.reads_lookup = made.kind == Kind::kScan && made.scan < 0;
  if (made.kind == Kind::kScan && made.scan >= 0) made.scans.insert(made.scan);
  made.is_steady = made.kind != Kind::kDistinctOn && made.kind != Kind::kLimit &&
                   (made.kind != Kind::kOuterJoin || !made.clause.sql.starts_with("ASOF"));
  for (const Condition& condition : made.conditions) made.outer.insert_range(condition.test.reads);
  for (const Definition& definition : made.definitions) {
    made.columns.insert(definition.column);
    made.outer.insert_range(definition.value.reads);
    made.is_steady &= definition.is_steady;
  }
  if (made.kind == Kind::kProject || made.kind == Kind::kAggregate) made.columns.insert_range(made.keys);
  for (size_t i = 0; i < made.inputs.size(); ++i) {
    const Operator& input = *made.inputs[i];
    if (i < InputsHandedOn(made)) made.columns.insert_range(input.columns);
    made.outer.insert_range(input.outer);
    made.scans.insert_range(input.scans);
    made.reads_lookup |= input.reads_lookup;
    made.is_steady &= input.is_steady;
  }
  for (const Rows& input : made.inputs)
    std::erase_if(made.outer, [&](ColumnId column) { return input->columns.contains(column); });
  return std::make_shared<const Operator>(std::move(made));
}

Rows WithInputs(const Rows& rows, std::vector<Rows> inputs) {
  if (inputs == rows->inputs) return rows;
  Operator copy = *rows;
  copy.inputs = std::move(inputs);
  return Make(std::move(copy));
}

Rows Projected(Rows rows, const ColumnSet& columns) {
  const ColumnSet kept = Common(rows->columns, columns);
  if (kept == rows->columns) return rows;
  return Make({.kind = Kind::kProject, .inputs = {std::move(rows)}, .keys = {std::from_range, kept}});
}

void VisitOperators(const Rows& rows, const std::function<void(const Operator&)>& visit) {
  visit(*rows);
  for (const Rows& input : rows->inputs) VisitOperators(input, visit);
}

bool Includes(const ColumnSet& all, const ColumnSet& some) { return std::ranges::includes(all, some); }

ColumnSet Common(const ColumnSet& one, const ColumnSet& other) {
  ColumnSet common;
  std::ranges::set_intersection(one, other, std::inserter(common, common.end()));
  return common;
}

}  // namespace lakefeed::incremental
