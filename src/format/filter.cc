#include "format/filter.h"

#include <algorithm>
#include <cmath>

namespace lakefeed {
namespace {

bool IsNan(const Scalar& value) { return std::holds_alternative<double>(value) && std::isnan(std::get<double>(value)); }

}  // namespace

ValueRange ValueRange::Only(const Scalar& value) { return {value, value, IsNull(value), !IsNull(value), IsNan(value)}; }

bool Filter::MayHold(const std::function<bool(const Filter&)>& test_may_hold) const {
  const auto part_may_hold = [&](const Filter& part) { return part.MayHold(test_may_hold); };
  if (op == Op::kAll) return std::ranges::all_of(parts, part_may_hold);
  return op == Op::kAny ? std::ranges::any_of(parts, part_may_hold) : test_may_hold(*this);
}

bool Filter::MayHoldIn(const ValueRange& range) const {
  if (op == Op::kIsNull) return range.may_have_nulls;
  if (!range.may_have_values) return false;
  const size_t kind = op == Op::kIn ? among->front().index() : value.index();
  const bool has_min = range.min.index() == kind;
  const bool has_max = range.max.index() == kind;
  // Bounds that hold NaN or are inverted come from a faulty writer.
  if (IsNan(range.min) || IsNan(range.max) || (has_min && has_max && range.max < range.min)) return true;
  const bool nan_meets_it = range.may_have_nans && std::holds_alternative<double>(value);
  switch (op) {
    case Op::kEqual: return (!has_min || range.min <= value) && (!has_max || range.max >= value);
    case Op::kNotEqual: return nan_meets_it || range.min != value || range.max != value;
    case Op::kBelow: return !has_min || range.min < value;
    case Op::kAtMost: return !has_min || range.min <= value;
    case Op::kAbove: return nan_meets_it || !has_max || range.max > value;
    case Op::kAtLeast: return nan_meets_it || !has_max || range.max >= value;
    case Op::kIn: {
      const auto least = has_min ? std::ranges::lower_bound(*among, range.min) : among->begin();
      return least != among->end() && (!has_max || *least <= range.max);
    }
    default: return true;
  }
}

}  // namespace lakefeed
