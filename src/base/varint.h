#pragma once

#include <arrow/util/bit_util.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace lakefeed {

// Unsigned numbers in seven bits a byte, lowest first (LEB128), as Avro, Parquet, Protobuf and Snappy have them.

inline constexpr int kVarintBytesMax = arrow::bit_util::kMaxLEB128ByteLenFor<uint64_t>;

// Writes `value` at `out`, which has room for kVarintBytesMax, and returns the number of bytes.
inline int WriteVarint(uint64_t value, char* out) {
  return arrow::bit_util::WriteLEB128(value, reinterpret_cast<uint8_t*>(out), kVarintBytesMax);
}

// Removes a number of up to kVarintBytesMax bytes from the front of `bytes`. Throws DamagedFile if it is cut short, or
// too large for `Unsigned`.
template <typename Unsigned = uint64_t>
Unsigned TakeVarint(std::string_view& bytes) {
  Unsigned value = 0;
  const auto size = static_cast<int>(std::min<size_t>(bytes.size(), kVarintBytesMax));
  const int length = arrow::bit_util::ParseLeadingLEB128(reinterpret_cast<const uint8_t*>(bytes.data()), size, &value);
  if (length == 0) throw DamagedFile("{}", size < kVarintBytesMax ? "it is cut short" : "a number in it is too long");
  bytes.remove_prefix(length);
  return value;
}

}  // namespace lakefeed
