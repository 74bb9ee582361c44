#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "format/types.h"

namespace lakefeed {

// A number exactly as it was written: `digits` times ten to the `exponent`.
struct Number {
  std::string_view text;
  bool negative = false;
  bool finite = true;
  bool written_as_integer = true;  // no point and no exponent
  int digit_count = 0;             // without zeros at either end, so 0 for zero
  Int128 digits = 0;               // meaningful up to 38 digits
  int exponent = 0;

  // Parses a number in JSON's grammar, or NaN, Infinity or -Infinity. `text` must outlive the result.
  static std::optional<Number> Parse(std::string_view text);

  int integer_digits() const { return std::max(digit_count + exponent, 0); }
  int fraction_digits() const { return std::max(-exponent, 0); }

  // The number times ten to the `scale`, if that is whole and has at most `precision` digits.
  std::optional<Int128> Scaled(int precision, int scale) const;
  // The number as an integer, if it is whole and in range.
  std::optional<int64_t> ToInt64() const;
  // The nearest float or double, unless the number is out of range. With `exact`, only if printing
  // that value gives the written digits back.
  template <typename Real>
  std::optional<Real> ToReal(bool exact) const;
};

std::string FormatDecimal(Int128 unscaled, int scale);

// Encodes a value in big-endian two's complement, in as few bytes as hold it.
std::string ToBigEndian(Int128 value);
// Decodes big-endian two's complement. Returns null for no bytes, or for more than 16.
Scalar FromBigEndian(std::string_view bytes);

}  // namespace lakefeed
