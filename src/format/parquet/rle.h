#pragma once

#include <algorithm>
#include <span>

#include "base/buffer.h"

// Parquet's hybrid of run lengths and bit packing, for levels and dictionary indices.
namespace lakefeed {

// Appends one run: `count` repetitions of `value`.
inline void AppendRun(Buffer& out, uint32_t value, size_t count, int bit_width) {
  out.PushVarint(count << 1);
  std::memcpy(out.Extend((bit_width + 7) / 8), &value, sizeof(value));
}

// Appends values bit-packed in groups of eight; the last group is padded with zeros. `bit_width` is at most 24.
template <typename T>
void AppendPacked(Buffer& out, std::span<const T> values, int bit_width) {
  if (values.empty()) return;
  const size_t groups = (values.size() + 7) / 8;
  out.PushVarint(groups << 1 | 1);
  char* to = out.Extend(groups * bit_width);
  const auto pack = [&](const T* group) {
    uint64_t bits = 0;
    int held = 0;
    for (int i = 0; i < 8; i += 2) {
      bits |= (group[i] | uint64_t{group[i + 1]} << bit_width) << held;
      held += 2 * bit_width;
      std::memcpy(to, &bits, sizeof(bits));
      to += held / 8;
      bits >>= held & ~7;
      held &= 7;
    }
  };
  for (; values.size() >= 8; values = values.subspan(8)) pack(values.data());
  if (values.empty()) return;
  T last[8] = {};
  std::ranges::copy(values, last);
  pack(last);
}

// Appends values as runs where they repeat for long enough, and bit-packed elsewhere.
template <typename T>
void AppendRle(Buffer& out, std::span<const T> values, int bit_width) {
  // A shorter run saves less than its two headers cost.
  const size_t run_min = bit_width <= 2 ? 24 : 8;
  size_t packed_from = 0;
  for (size_t at = 0; at + run_min <= values.size();) {
    T differs = 0;
    for (size_t i = 1; i < 8; ++i) differs |= values[at + i] ^ values[at];
    size_t end = at + 8;
    while (differs == 0 && end < values.size() && values[end] == values[at]) ++end;
    if (differs != 0 || end - at < run_min) {
      at += 8;
      continue;
    }
    AppendPacked(out, values.subspan(packed_from, at - packed_from), bit_width);
    AppendRun(out, values[at], end - at, bit_width);
    at = packed_from = end;
  }
  AppendPacked(out, values.subspan(packed_from), bit_width);
}

}  // namespace lakefeed
