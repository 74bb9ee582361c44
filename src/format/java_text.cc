#include "format/java_text.h"

#include <fmt/format.h>

#include <cmath>

#include "format/batch.h"
#include "format/number.h"

namespace lakefeed {
namespace {

std::string RealText(double value, const Type& type) {
  std::string plain = ScalarText(value, type);
  const auto number = Number::Parse(plain);
  if (!number || !number->finite || value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e7)) return plain;
  std::string digits = FormatDecimal(number->digits < 0 ? -number->digits : number->digits, 0);
  const int exponent = number->exponent + static_cast<int>(digits.size()) - 1;
  if (digits.size() == 1) digits += '0';
  return fmt::format("{}{}.{}E{}", value < 0 ? "-" : "", digits.front(), digits.substr(1), exponent);
}

std::string DecimalText(Int128 unscaled, int scale) {
  std::string digits = FormatDecimal(unscaled < 0 ? -unscaled : unscaled, 0);
  const int exponent = static_cast<int>(digits.size()) - 1 - scale;
  if (exponent >= -6) return FormatDecimal(unscaled, scale);
  if (digits.size() > 1) digits.insert(1, ".");
  return fmt::format("{}{}E{}", unscaled < 0 ? "-" : "", digits, exponent);
}

}  // namespace

std::string JavaText(const Scalar& value, const Type& type) {
  if (const auto* const bytes = std::get_if<std::string>(&value)) return *bytes;
  if (type.is_real()) return RealText(std::get<double>(value), type);
  if (type.kind == TypeKind::kBool || type.kind == TypeKind::kDate) return ScalarText(value, type);
  return DecimalText(std::get<Int128>(value), type.scale);
}

}  // namespace lakefeed
