#pragma once

#include <bit>
#include <cstdint>

#include "base/buffer.h"
#include "base/text.h"

// Quick readers for the commonest spellings of numbers. Each returns the end of what it read, or null
// to leave the text to Number. They may read eight bytes past the number.
namespace lakefeed {

static_assert(std::endian::native == std::endian::little);

// Loads eight bytes and turns each ASCII digit among them into its value.
inline uint64_t LoadDigits(const char* at) { return Load<uint64_t>(at) ^ 0x3030303030303030; }

// How many of the bytes that LoadDigits gave are digits, up to the first that is not.
inline int CountDigits(uint64_t digits) {
  return std::countr_zero(((digits + 0x7676767676767676) | digits) & 0x8080808080808080) / 8;
}

// The number that eight digits from LoadDigits spell. It is built from pairs, then fours, then all eight.
inline uint64_t FoldDigits(uint64_t digits) {
  digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
  digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
  return (digits * 10'000 + (digits >> 32)) & 0xFFFFFFFF;
}

// Reads the digits at `at` onto the end of `value`, which wraps after 19 of them. Returns the end of the digits.
inline const char* ScanDigits(const char* at, uint64_t& value) {
  static constexpr uint64_t kShift[] = {1, 10, 100, 1'000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};
  for (;;) {
    const uint64_t digits = LoadDigits(at);
    const int count = CountDigits(digits);
    if (count == 0) return at;
    value = value * kShift[count] + FoldDigits(digits << (64 - 8 * count));  // padded with leading zeros
    at += count;
    if (count < 8) return at;
  }
}

// Reads an integer of up to 18 digits with no leading zero, and returns its end or null. The caller checks what
// follows.
inline const char* ScanInteger(const char* at, int64_t& value) {
  const bool negative = *at == '-';
  const char* const first = at + (negative ? 1 : 0);
  uint64_t magnitude = 0;
  at = ScanDigits(first, magnitude);
  if (at == first || at - first > 18 || (*first == '0' && at - first > 1)) return nullptr;
  value = negative ? -static_cast<int64_t>(magnitude) : static_cast<int64_t>(magnitude);
  return at;
}

// Reads a number of up to 15 digits with no exponent, and returns its end or null. At that size both operands of the
// division are exact, so it rounds correctly, and the double prints back as written.
inline const char* ScanDouble(const char* at, double& value, char point = '.') {
  static constexpr double kPowers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const bool negative = *at == '-';
  const char* const first = at + (negative ? 1 : 0);
  uint64_t digits = 0;
  at = ScanDigits(first, digits);
  const auto whole = at - first;
  if (whole == 0 || (*first == '0' && whole > 1)) return nullptr;
  std::ptrdiff_t fraction = 0;
  if (*at == point) {
    const char* const after_point = at + 1;
    at = ScanDigits(after_point, digits);
    fraction = at - after_point;
    if (fraction == 0) return nullptr;
  }
  if (whole + fraction > 15 || (*at | 0x20) == 'e') return nullptr;
  const double magnitude = static_cast<double>(static_cast<int64_t>(digits)) / kPowers[fraction];
  value = std::bit_cast<double>(std::bit_cast<uint64_t>(magnitude) | uint64_t{negative} << 63);
  return at;
}

}  // namespace lakefeed
