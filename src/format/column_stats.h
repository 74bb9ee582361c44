#pragma once

#include <cstdint>
#include <vector>

#include "format/batch.h"

namespace lakefeed {

// Exact facts about one column of some rows.
struct ColumnStats {
  int64_t values = 0;  // how many are not null
  int64_t nulls = 0;   // a value under a null struct is null too
  int64_t nans = 0;
  // The least and the greatest value. They are null if there are no values, and for uuid and fixed. NaN is left out;
  // text and binary compare as unsigned bytes.
  Scalar min = {};
  Scalar max = {};
  std::vector<ColumnStats> children = {};  // one for each of the type's fields

  // Extends `min` and `max` to cover the range from `low` to `high`. A null `low` changes nothing.
  void Widen(const Scalar& low, const Scalar& high) {
    if (low.index() == 0) return;
    if (min.index() == 0 || low < min) min = low;
    if (max.index() == 0 || max < high) max = high;
  }
};

}  // namespace lakefeed
