#include "table/hudi/read/promotion.h"

#include <functional>

#include "base/error.h"
#include "base/text.h"
#include "format/convert.h"
#include "format/java_text.h"
#include "format/number.h"

namespace lakefeed::hudi {
namespace {

using Conversion = std::function<std::optional<Scalar>(const Scalar&)>;

// Halves go away from zero.
std::optional<Scalar> RoundedDecimal(const std::string& text, const Type& to) {
  auto number = Number::Parse(Trim(text));
  if (!number || !number->finite || number->digit_count > kDecimalDigitsMax) return std::nullopt;
  while (number->exponent < -to.scale)
    number->digits = (number->digits + (++number->exponent == -to.scale ? 5 : 0)) / 10;
  number->digit_count = number->digits == 0 ? 0 : static_cast<int>(FormatDecimal(number->digits, 0).size());
  return number->Scaled(to.precision, to.scale);
}

Conversion ConversionOf(const Type& from, const Type& to) {
  const auto as_text = [&](const Scalar& value) { return JavaText(value, from); };
  // Before 1.1, Hudi could label a count of milliseconds as microseconds, or leave a local time without any label.
  const bool is_mislabelled = from.kind == TypeKind::kInt64 ? to.kind == TypeKind::kTimestampNtz
                                                            : from.is_timestamp() && to.in_millis && !from.in_millis;
  if (is_mislabelled) return [&](const Scalar& value) { return std::get<Int128>(value) * (to.in_millis ? 1000 : 1); };
  if (to.is_text() && (from.is_number() || from.kind == TypeKind::kDate)) return as_text;
  if (from.is_integer() && to.is_real())
    return [](const Scalar& value) { return static_cast<double>(std::get<Int128>(value)); };
  if (to.kind == TypeKind::kDecimal && (from.is_real() || from.is_text()))
    return [=, &to](const Scalar& value) { return RoundedDecimal(as_text(value), to); };
  if ((from.kind == TypeKind::kFloat && to.kind == TypeKind::kDouble) || (from.is_text() && to.kind == TypeKind::kDate))
    return [&](const Scalar& value) { return ParseScalar(ScalarText(value, from), to); };
  return nullptr;
}

}  // namespace

Array Promote(const Array& stored, const Type& from, const Type& to) {
  const Conversion convert = ConversionOf(from, to);
  if (!convert) return nullptr;
  std::vector<Scalar> values;
  for (int64_t row = 0; row < LengthOf(stored); ++row) {
    Scalar& value = values.emplace_back(ScalarAt(stored, from, row));
    const auto converted = IsNull(value) ? value : convert(value);
    if (!converted)
      throw DamagedFile("it holds '{}' in a column that has become {}", Excerpt(ScalarText(value, from)),
                        to.ToString());
    value = *converted;
  }
  return ArrayOf(to, values);
}

}  // namespace lakefeed::hudi
