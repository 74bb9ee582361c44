#include "sql/plan/plan_filters.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/calendar.h"
#include "base/json.h"
#include "sql/duckdb/scan_function.h"

namespace lakefeed::duck {
namespace {

using Op = Filter::Op;

struct Comparison {
  std::string_view name;
  Op op;
  Op mirrored;
};
constexpr Comparison kComparisons[] = {
    {"COMPARE_EQUAL", Op::kEqual, Op::kEqual},
    {"COMPARE_NOT_DISTINCT_FROM", Op::kEqual, Op::kEqual},
    {"COMPARE_NOTEQUAL", Op::kNotEqual, Op::kNotEqual},
    {"COMPARE_LESSTHAN", Op::kBelow, Op::kAbove},
    {"COMPARE_LESSTHANOREQUALTO", Op::kAtMost, Op::kAtLeast},
    {"COMPARE_GREATERTHAN", Op::kAbove, Op::kBelow},
    {"COMPARE_GREATERTHANOREQUALTO", Op::kAtLeast, Op::kAtMost},
};

// DuckDB compares only values of one type, so a constant beside a bare column has that column's.
Scalar ConstantOf(const Json& expression, const Type& type) {
  if (Member(expression, "expression_class") != "BOUND_CONSTANT") return {};
  const Json& value = Member(expression.at("value"), "value");
  if (type.kind == TypeKind::kBool && value.is_boolean()) return Int128{value.get<bool>()};
  if (type.is_real())
    return value.is_number() && std::isfinite(value.get<double>()) ? Scalar(value.get<double>()) : Scalar();
  if (type.is_text()) return value.is_string() ? Scalar(value.get<std::string>()) : Scalar();
  if (value.is_number_integer()) return Int128{value.get<int64_t>()};
  if (!value.is_object() || (type.kind != TypeKind::kDecimal && type.kind != TypeKind::kUuid)) return {};
  const Int128 wide = Int128{value.at("upper").get<int64_t>()} << 64 | value.at("lower").get<uint64_t>();
  if (type.kind == TypeKind::kDecimal) return wide;
  std::string bytes;
  for (int shift = 120; shift >= 0; shift -= 8) bytes += static_cast<char>(wide >> shift);
  bytes[0] = static_cast<char>(bytes[0] ^ 0x80);  // DuckDB flips the first bit, to sort them as signed
  return bytes;
}

// A scan, and the filters and projections right above it.
class Chain {
 public:
  Chain(size_t input, const Schema& schema, bool is_utc) : input_(input), schema_(&schema), is_utc_(is_utc) {}

  size_t input() const { return input_; }
  const Filter& filter() const { return filter_; }

  void Output(std::vector<std::optional<size_t>> columns) { columns_ = std::move(columns); }
  void Restrict(const Json& condition) { filter_.parts.push_back(Read(condition)); }
  std::optional<size_t> ColumnAt(size_t index) const {
    return index < columns_.size() ? columns_[index] : std::nullopt;
  }
  std::optional<size_t> ColumnOf(const Json& expression) const {
    return Member(expression, "expression_class") == "BOUND_REF" ? ColumnAt(expression.at("index")) : std::nullopt;
  }

 private:
  Filter Read(const Json& condition) const {
    const std::string kind = condition.at("type");
    const Json& children = Member(condition, "children");
    Filter filter{.op = kind == "CONJUNCTION_OR" || kind == "COMPARE_IN" ? Op::kAny : Op::kAll};
    if (kind == "CONJUNCTION_AND" || kind == "CONJUNCTION_OR") {
      for (const Json& child : children) filter.parts.push_back(Read(child));
    } else if (kind == "COMPARE_IN") {
      for (size_t i = 1; i < children.size(); ++i)
        filter.parts.push_back(Compare(children[0], Op::kEqual, children[i]));
    } else if (kind == "COMPARE_BETWEEN") {
      filter.parts = {Compare(condition.at("input"), condition.at("lower_inclusive") ? Op::kAtLeast : Op::kAbove,
                              condition.at("lower")),
                      Compare(condition.at("input"), condition.at("upper_inclusive") ? Op::kAtMost : Op::kBelow,
                              condition.at("upper"))};
    } else if (const auto* const known = std::ranges::find(kComparisons, kind, &Comparison::name);
               known != std::end(kComparisons)) {
      filter.parts = {Compare(condition.at("left"), known->op, condition.at("right")),
                      Compare(condition.at("right"), known->mirrored, condition.at("left"))};
    } else if (const auto flag = ColumnOf(condition)) {
      return {Op::kEqual, *flag, Int128{1}};
    } else if (const auto column = children.empty() ? std::nullopt : ColumnOf(children[0])) {
      return OfFunction(condition, *column);
    }
    return filter;
  }

  Filter OfFunction(const Json& call, size_t column) const {
    if (call["type"] == "OPERATOR_IS_NULL") return {Op::kIsNull, column};
    if (call["type"] == "OPERATOR_IS_NOT_NULL") return {Op::kIsNotNull, column};
    if (call["type"] == "OPERATOR_NOT") return {Op::kEqual, column, Int128{0}};
    if (Member(call, "name") != "prefix" && Member(call, "name") != "starts_with") return {};
    const Scalar prefix = ConstantOf(call["children"].at(1), {TypeKind::kString});
    if (IsNull(prefix)) return {};
    return {.parts = {{Op::kAtLeast, column, prefix}, {Op::kAtMost, column, std::get<std::string>(prefix) + '\xFF'}}};
  }

  Filter Compare(const Json& operand, Op op, const Json& constant) const {
    if (const auto column = ColumnOf(operand)) {
      const Scalar value = ConstantOf(constant, schema_->fields[*column].type);
      return IsNull(value) ? Filter() : Filter{op, *column, value};
    }
    const bool is_date =
        Member(operand, "expression_class") == "BOUND_CAST" && operand.at("return_type").at("id") == "DATE";
    const auto column = is_date ? ColumnOf(operand.at("child")) : std::nullopt;
    const Scalar day = ConstantOf(constant, {TypeKind::kDate});
    if (!column || !schema_->fields[*column].type.is_timestamp() || !is_utc_ || IsNull(day) ||
        std::abs(static_cast<int64_t>(std::get<Int128>(day))) > INT64_MAX / kDayUs - 1) {
      return {};
    }
    const Int128 first = std::get<Int128>(day) * kDayUs;
    const Int128 last = first + kDayUs - 1;
    if (op == Op::kEqual) return {.parts = {{Op::kAtLeast, *column, first}, {Op::kAtMost, *column, last}}};
    if (op == Op::kNotEqual) return {};
    return {op, *column, op == Op::kBelow || op == Op::kAtLeast ? first : last};
  }

  size_t input_;
  const Schema* schema_;
  bool is_utc_;
  std::vector<std::optional<size_t>> columns_;  // for each output, the scan's column that it is
  Filter filter_;
};

class PlanReader {
 public:
  PlanReader(const std::vector<Schema>& inputs, bool is_utc)
      : inputs_(inputs), is_utc_(is_utc), filters_(inputs.size(), Filter{.op = Op::kAny}) {}

  std::vector<Filter> Read(const Json& plans) {
    for (const Json& plan : plans) End(Trace(plan));
    for (Filter& filter : filters_) {
      if (filter.parts.empty()) filter = {};
    }
    return std::move(filters_);
  }

 private:
  void End(const std::optional<Chain>& chain) {
    if (chain) filters_[chain->input()].parts.push_back(chain->filter());
  }

  std::optional<Chain> Trace(const Json& step) {
    const Json& children = Member(step, "children");
    std::vector<std::optional<size_t>> columns;
    if (step.at("type") == "LOGICAL_GET" && Member(step, "name") == ScanFunction::kName) {
      const size_t input = step.at("parameters").at(0).at("value");
      Chain chain(input, inputs_.at(input), is_utc_);
      for (const Json& column : step.at("column_indexes")) {
        const size_t index = column.at("index").get<size_t>() - 1;  // past the stand-in
        const bool is_plain = index < inputs_[input].fields.size() && Member(step, "projection_ids").empty();
        columns.push_back(is_plain ? std::optional(index) : std::nullopt);
      }
      chain.Output(std::move(columns));
      return chain;
    }
    const bool is_filter = step["type"] == "LOGICAL_FILTER";
    if (!is_filter && step["type"] != "LOGICAL_PROJECTION") {
      for (const Json& child : children) End(Trace(child));
      return std::nullopt;
    }
    std::optional<Chain> chain = Trace(children.at(0));
    if (!chain) return chain;
    for (const Json& expression : Member(step, "expressions"))
      is_filter ? chain->Restrict(expression) : columns.push_back(chain->ColumnOf(expression));
    for (const Json& index : Member(step, "projection_map")) columns.push_back(chain->ColumnAt(index));
    if (!is_filter || !columns.empty()) chain->Output(std::move(columns));
    return chain;
  }

  const std::vector<Schema>& inputs_;
  bool is_utc_;
  std::vector<Filter> filters_;
};

}  // namespace

std::vector<Filter> FiltersInPlan(std::string_view plan, const std::vector<Schema>& inputs, bool is_utc) {
  // json_execute_serialized_sql runs scans that the plan does not show.
  if (plan.contains("json_execute_serialized_sql")) return std::vector<Filter>(inputs.size());
  try {
    return PlanReader(inputs, is_utc).Read(ParseJson(plan).at("plans"));
  } catch (const Json::exception&) {
    // Filters only skip data, so a plan of a form that is not known here does without them.
    return std::vector<Filter>(inputs.size());
  }
}

}  // namespace lakefeed::duck
