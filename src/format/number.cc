#include "format/number.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "format/number_scan.h"

namespace lakefeed {
namespace {

constexpr auto kPowersOfTen = [] {
  std::array<Int128, kDecimalDigitsMax + 1> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

// Far beyond any type's range, and small enough that sums of exponents cannot overflow.
constexpr int kExponentMax = 100'000'000;

std::string_view TakeDigits(std::string_view& text) {
  size_t count = 0;
  while (count + 8 <= text.size() && CountDigits(LoadDigits(&text[count])) == 8) count += 8;
  while (count < text.size() && IsDigit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

bool Take(std::string_view& text, char c) {
  const bool present = text.starts_with(c);
  if (present) text.remove_prefix(1);
  return present;
}

Int128 WithDigits(Int128 value, std::string_view digits) {
  for (; digits.size() >= 8; digits.remove_prefix(8))
    value = value * 100'000'000 + FoldDigits(LoadDigits(digits.data()));
  uint64_t rest = 0;
  for (const char c : digits) rest = rest * 10 + (c - '0');
  return value * kPowersOfTen[digits.size()] + rest;
}

void SetDigits(Number& number, std::string_view whole, std::string_view fraction) {
  while (fraction.ends_with('0')) fraction.remove_suffix(1);
  number.exponent -= static_cast<int>(fraction.size());
  for (; fraction.empty() && whole.ends_with('0'); whole.remove_suffix(1)) ++number.exponent;
  if (whole == "0") whole = {};
  while (whole.empty() && fraction.starts_with('0')) fraction.remove_prefix(1);
  number.digit_count = static_cast<int>(whole.size() + fraction.size());
  if (number.digit_count == 0) number.exponent = 0;
  if (number.digit_count > kDecimalDigitsMax) return;
  number.digits = WithDigits(WithDigits(0, whole), fraction);
}

bool Spells(const Number& number, const char* begin, const char* end) {
  const auto printed = Number::Parse({begin, end});
  return printed && printed->digits == number.digits && printed->exponent == number.exponent;
}

template <typename Real>
bool PrintsBack(const Number& number, Real value) {
  using Limits = std::numeric_limits<Real>;
  if (number.digit_count == 0 || (number.digit_count <= Limits::digits10 && std::isnormal(value))) return true;
  if (number.digit_count > std::numeric_limits<double>::max_digits10) return false;
  if (number.exponent <= 0 && number.exponent >= -19) {
    // Decides nearly all 16- and 17-digit doubles without printing: the product is good to 0.01.
    const long double scaled =
        std::abs(value) * static_cast<long double>(static_cast<uint64_t>(kPowersOfTen[-number.exponent]));
    if (std::abs(scaled - static_cast<long double>(static_cast<int64_t>(number.digits))) < 0.48L) return true;
  }
  char text[48];
  return Spells(number, text, std::to_chars(text, std::end(text), value, std::chars_format::scientific).ptr) ||
         Spells(number, text,
                std::to_chars(text, std::end(text), value, std::chars_format::scientific, number.digit_count - 1).ptr);
}

}  // namespace

std::optional<Number> Number::Parse(std::string_view text) {
  Number number{.text = text};
  number.negative = Take(text, '-');
  const std::string_view whole = TakeDigits(text);
  if (whole.empty()) {
    if (text != "Infinity" && number.text != "NaN") return std::nullopt;
    number.finite = number.written_as_integer = false;
    return number;
  }
  if (whole.size() > 1 && whole.front() == '0') return std::nullopt;
  number.written_as_integer = text.empty();
  const bool has_point = Take(text, '.');
  const std::string_view fraction = TakeDigits(text);
  if (has_point && fraction.empty()) return std::nullopt;
  if (Take(text, 'e') || Take(text, 'E')) {
    const bool down = !Take(text, '+') && Take(text, '-');
    const std::string_view power = TakeDigits(text);
    if (power.empty()) return std::nullopt;
    for (const char c : power) number.exponent = std::min(number.exponent * 10 + (c - '0'), kExponentMax);
    if (down) number.exponent = -number.exponent;
  }
  if (!text.empty()) return std::nullopt;
  SetDigits(number, whole, fraction);
  return number;
}

std::optional<Int128> Number::Scaled(int precision, int scale) const {
  if (!finite) return std::nullopt;
  if (digit_count == 0) return 0;
  const int shift = exponent + scale;
  if (shift < 0 || digit_count + shift > precision) return std::nullopt;
  return (negative ? -digits : digits) * kPowersOfTen[shift];
}

std::optional<int64_t> Number::ToInt64() const {
  const auto value = Scaled(19, 0);
  if (!value || *value < INT64_MIN || *value > INT64_MAX) return std::nullopt;
  return static_cast<int64_t>(*value);
}

template <typename Real>
std::optional<Real> Number::ToReal(bool exact) const {
  Real value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ec != std::errc()) return std::nullopt;
  if (exact && finite && !PrintsBack(*this, value)) return std::nullopt;
  // An integer is an identifier as often as a quantity: the value itself must be equal, not only its print.
  if (exact && written_as_integer && integer_digits() <= 19 && Scaled(19, 0) != static_cast<Int128>(value))
    return std::nullopt;
  return value;
}

template std::optional<float> Number::ToReal(bool) const;
template std::optional<double> Number::ToReal(bool) const;

std::string ToBigEndian(Int128 value) {
  std::string bytes(1, static_cast<char>(value));
  for (; value >> 7 != 0 && value >> 7 != -1; bytes.insert(0, 1, static_cast<char>(value))) value >>= 8;
  return bytes;
}

Scalar FromBigEndian(std::string_view bytes) {
  if (bytes.empty() || bytes.size() > sizeof(Int128)) return {};
  Int128 value = (bytes.front() & 0x80) != 0 ? -1 : 0;
  for (const char byte : bytes) value = value << 8 | static_cast<unsigned char>(byte);
  return value;
}

std::string FormatDecimal(Int128 unscaled, int scale) {
  std::string text = fmt::format("{:0{}}", unscaled < 0 ? -unscaled : unscaled, scale + 1);
  if (scale > 0) text.insert(text.size() - scale, ".");
  return unscaled < 0 ? "-" + text : text;
}

}  // namespace lakefeed
