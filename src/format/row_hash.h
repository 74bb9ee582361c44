#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "format/batch.h"

namespace lakefeed {

// A hash of a row's values, wide enough that rows with equal hashes are taken for equal. It is never stored.
struct RowHash {
  uint64_t low = 0;
  uint64_t high = 0;
  auto operator<=>(const RowHash&) const = default;
};

// Hashes each row of a batch. Only hashes of batches with the same types can be compared. Null equals null, and real
// numbers count by their bits.
std::vector<RowHash> HashRows(const RowBatch& rows);

}  // namespace lakefeed
