#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "format/types.h"

namespace lakefeed {

// What is known of one column's values in some rows. By default, nothing.
struct ValueRange {
  // Bounds on the values, each null if it is unknown. They may be loose, and leave out NaN.
  Scalar min = {};
  Scalar max = {};
  bool may_have_nulls = true;
  bool may_have_values = true;
  bool may_have_nans = true;

  // The range of a column that holds `value`, which may be null, in every row.
  static ValueRange Only(const Scalar& value);
};

// A condition that every wanted row meets. It serves to skip files and row groups; rows that fail it may
// still be read. As in SQL, null meets no comparison, and NaN is above every number.
struct Filter {
  enum class Op : uint8_t {
    kAll,
    kAny,
    kEqual,
    kNotEqual,
    kBelow,
    kAtMost,
    kAbove,
    kAtLeast,
    kIsNull,
    kIsNotNull,
    kIn
  };

  Op op = Op::kAll;  // kAll and kAny combine `parts`; with no parts, every row meets kAll
  size_t column = 0;
  Scalar value = {};  // of the column's type; neither null nor NaN
  std::vector<Filter> parts = {};
  std::shared_ptr<const std::vector<Scalar>> among = nullptr;  // for kIn: the values to look for, ascending

  // Whether some row may meet the filter. `test_may_hold` answers that for each test of a single column, and the
  // answers are combined. False means that no row can.
  bool MayHold(const std::function<bool(const Filter& test)>& test_may_hold) const;
  // Whether a value in `range` may meet this filter, which must be a test of a single column.
  bool MayHoldIn(const ValueRange& range) const;
  bool operator==(const Filter&) const = default;
};

}  // namespace lakefeed
