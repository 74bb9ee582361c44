#include "table/partition.h"

#include <algorithm>
#include <unordered_map>

#include "base/calendar.h"
#include "base/checksum.h"
#include "base/text.h"
#include "base/units.h"
#include "format/arrow_util.h"
#include "format/column_builder.h"
#include "format/number.h"

namespace lakefeed {
namespace {

using NamedTransform = std::pair<std::string_view, Transform>;
constexpr NamedTransform kTransformNames[] = {
    {"identity", Transform::kIdentity}, {"year", Transform::kYear},         {"month", Transform::kMonth},
    {"day", Transform::kDay},           {"date", Transform::kDay},          {"hour", Transform::kHour},
    {"bucket", Transform::kBucket},     {"truncate", Transform::kTruncate},
};
constexpr size_t kFolderBytesMax = 200;

Scalar FromHours(Transform transform, int64_t hours) {
  const int64_t days = FloorDiv(hours, 24);
  const CivilDate date = CivilFromDays(days);
  std::string day_text = FormatDate(days);
  switch (transform) {
    case Transform::kYear: return Int128{date.year};
    case Transform::kMonth: return day_text.substr(0, day_text.size() - 3);
    case Transform::kHour: return fmt::format("{}-{:02}", day_text, FloorMod(hours, 24));
    case Transform::kDayText: return day_text;
    case Transform::kMonthOfYear: return Int128{date.month};
    case Transform::kDayOfMonth: return Int128{date.day};
    case Transform::kDay: return Int128{days};
    case Transform::kYears: return Int128{date.year - 1970};
    case Transform::kMonths: return Int128{(date.year - 1970) * 12 + date.month - 1};
    case Transform::kHours: return Int128{hours};
    default: return Int128{FloorMod(hours, 24)};
  }
}

int64_t HoursOf(const Type& type, int64_t value) {
  if (type.kind == TypeKind::kDate) return 24 * value;
  return FloorDiv(value, type.is_nanos() ? 1000 * kHourUs : kHourUs);
}

bool IsOfTime(Transform transform) { return transform != Transform::kIdentity && transform < Transform::kBucket; }

Scalar Bucket(const Type& type, const Scalar& value, int buckets) {
  const auto bucket_of = [&](std::string_view bytes) { return Int128{(Murmur3(bytes) & INT32_MAX) % buckets}; };
  if (const auto* const bytes = std::get_if<std::string>(&value)) return bucket_of(*bytes);
  if (type.kind == TypeKind::kDecimal) return bucket_of(ToBigEndian(std::get<Int128>(value)));
  const int64_t number = FloorDiv(static_cast<int64_t>(std::get<Int128>(value)), type.is_nanos() ? 1000 : 1);
  return bucket_of({reinterpret_cast<const char*>(&number), sizeof(number)});
}

Scalar Truncate(const Type& type, const Scalar& value, int width) {
  if (const auto* const bytes = std::get_if<std::string>(&value))
    return type.is_text() ? std::string(Utf8Prefix(*bytes, width)) : bytes->substr(0, width);
  const Int128 number = std::get<Int128>(value);
  return number - (number % width + width) % width;
}

std::string Unquoted(std::string_view name) {
  name = Trim(name);
  const bool quoted = name.size() > 2 && name.front() == '"' && name.back() == '"';
  return std::string(quoted ? name.substr(1, name.size() - 2) : name);
}

// Where the arguments of "name(" or "name[16](" start, or 0.
size_t StartOfArguments(std::string_view text) {
  size_t at = std::ranges::find_if_not(text, IsLetter) - text.begin();
  if (at > 0 && text.substr(at).starts_with('[') && text.contains("](")) at = text.find("](") + 1;
  return at > 0 && text.substr(at).starts_with('(') ? at + 1 : 0;
}

}  // namespace

PartitionField PartitionField::Parse(std::string_view text) {
  text = Trim(text);
  const size_t start = StartOfArguments(text);
  if (start == 0 || !text.ends_with(')')) return {.column = Unquoted(text)};
  std::string name = FoldCase(text.substr(0, text.find_first_of("[(")));
  std::string_view width = text.substr(name.size(), start - 1 - name.size());
  if (name.ends_with('s')) name.pop_back();
  const auto* const known = std::ranges::find(kTransformNames, name, &NamedTransform::first);
  const bool takes_width = known != std::end(kTransformNames) && known->second >= Transform::kBucket;
  std::string_view column = text.substr(start, text.size() - start - 1);
  if (!width.empty()) {
    width = width.substr(1, width.size() - 2);
  } else if (takes_width && column.contains(',')) {
    // Spark puts the number first, and Trino last.
    const bool is_first = ParseInteger(Trim(column.substr(0, column.find(',')))).has_value();
    const size_t comma = is_first ? column.find(',') : column.rfind(',');
    width = column.substr(0, comma);
    column.remove_prefix(comma + 1);
    if (!is_first) std::swap(width, column);
  }
  const int64_t number = ParseInteger(Trim(width)).value_or(0);
  if (known == std::end(kTransformNames) || (takes_width ? number < 1 || number > INT32_MAX : !width.empty())) {
    throw Error(ErrorKind::kConfig,
                "cannot partition by '{}': give a column; year, month, day or hour of one; bucket(N, column); or "
                "truncate(N, column)",
                text);
  }
  return {known->second, Unquoted(column), static_cast<int>(number)};
}

std::vector<PartitionField> PartitionField::ParseAll(const std::vector<std::string>& items) {
  std::vector<PartitionField> fields;
  for (size_t i = 0; i < items.size(); ++i) {
    std::string text = items[i];
    while (StartOfArguments(Trim(text)) > 0 && !text.contains(')') && i + 1 < items.size()) text += "," + items[++i];
    fields.push_back(Parse(text));
  }
  return fields;
}

std::string_view PartitionField::TransformName() const {
  return std::ranges::find(kTransformNames, transform, &NamedTransform::second)->first;
}

std::string PartitionField::ToString() const {
  if (transform == Transform::kIdentity) return StartOfArguments(column) > 0 ? fmt::format("\"{}\"", column) : column;
  return fmt::format("{}({}{})", TransformName(), width > 0 ? fmt::format("{}, ", width) : "", column);
}

std::vector<size_t> PartitionField::SourceIn(const Schema& schema) const {
  std::vector<size_t> path = FindPath(schema, column);
  if (path.empty()) {
    std::vector<std::string_view> names;
    for (const Field& field : schema.fields) names.push_back(field.name);
    throw Error(ErrorKind::kConfig,
                "cannot partition by '{}': no such column has had a value; did you mean '{}'? Otherwise give its type "
                "in `column_hints`",
                column, Nearest(column, names));
  }
  if (const Type& type = FieldAt(schema, path).type; !ResultType(transform, type)) {
    const char* const advice = IsOfTime(transform)
                                   ? "it must be a date or a timestamp, which `column_hints` can ask for"
                                   : "give it another type in `column_hints`, or choose another";
    throw Error(ErrorKind::kConfig, "cannot partition by {}({}): the column is {}; {}", TransformName(), column,
                type.ToString(), type.is_nested() ? "name one of its fields" : advice);
  }
  return path;
}

std::vector<size_t> FindPath(const Schema& schema, std::string_view dotted) {
  if (schema.kind != TypeKind::kStruct) return {};
  const auto find = [&](std::string_view name) {
    return schema.Match(name).or_else([&] { return schema.Named(name); });
  };
  if (const auto whole = find(dotted)) return {*whole};
  for (size_t dot = dotted.find('.'); dot != std::string_view::npos; dot = dotted.find('.', dot + 1)) {
    const auto head = find(dotted.substr(0, dot));
    if (!head) continue;
    std::vector<size_t> path = FindPath(schema.fields[*head].type, dotted.substr(dot + 1));
    if (path.empty()) continue;
    path.insert(path.begin(), *head);
    return path;
  }
  return {};
}

const Field& FieldAt(const Schema& schema, const std::vector<size_t>& path) {
  const Field* field = &schema.fields[path.front()];
  for (size_t i = 1; i < path.size(); ++i) field = &field->type.fields[path[i]];
  return *field;
}

std::optional<Type> ResultType(Transform transform, const Type& source) {
  const auto only_if = [](bool applies, Type type) { return applies ? std::optional(std::move(type)) : std::nullopt; };
  if (transform == Transform::kIdentity || transform == Transform::kVoid || source.is_nested())
    return only_if(!source.is_nested(), source);
  if (transform == Transform::kBucket)
    return only_if(source.kind != TypeKind::kBool && !source.is_real(), {TypeKind::kInt32});
  if (transform == Transform::kTruncate)
    return only_if((source.is_number() && !source.is_real()) || source.is_text() || source.kind == TypeKind::kBinary,
                   source);
  if (!source.is_temporal() || (transform == Transform::kHours && source.kind == TypeKind::kDate)) return std::nullopt;
  if (transform == Transform::kDay) return Type{TypeKind::kDate};
  const bool is_text =
      transform == Transform::kMonth || transform == Transform::kHour || transform == Transform::kDayText;
  return Type{is_text ? TypeKind::kString : TypeKind::kInt32};
}

Scalar ApplyTransform(Transform transform, int width, const Type& source, const Scalar& value) {
  if (IsNull(value) || transform == Transform::kVoid) return {};
  if (transform == Transform::kBucket) return Bucket(source, value, width);
  if (transform == Transform::kTruncate) return Truncate(source, value, width);
  if (transform == Transform::kIdentity) return value;
  return FromHours(transform, HoursOf(source, static_cast<int64_t>(std::get<Int128>(value))));
}

Array Derive(const DerivedColumn& derived, const Schema& schema, const RowBatch& rows) {
  if (derived.transform == Transform::kVoid) return Repeat(schema.fields[derived.column].type, {}, rows->length);
  std::vector<Array> chain;
  for (const size_t index : derived.source) chain.push_back(ChildOf(chain.empty() ? rows : chain.back(), index));
  const Type& source = FieldAt(schema, derived.source).type;
  ColumnBuilder column(schema.fields[derived.column]);
  std::unordered_map<int64_t, Scalar> by_hour;
  for (int64_t row = 0; row < rows->length; ++row) {
    const bool is_null = std::ranges::any_of(chain, [&](const Array& array) { return IsNullAt(*array, row); });
    if (derived.compute) {
      column.AddScalar(derived.compute(is_null ? Scalar() : ScalarAt(chain.back(), source, row)));
    } else if (is_null) {
      column.AddNull();
    } else if (!IsOfTime(derived.transform)) {
      column.AddScalar(ApplyTransform(derived.transform, derived.width, source, ScalarAt(chain.back(), source, row)));
    } else {
      const int64_t hours = HoursOf(source, source.kind == TypeKind::kDate ? chain.back()->GetValues<int32_t>(1)[row]
                                                                           : chain.back()->GetValues<int64_t>(1)[row]);
      if (derived.transform == Transform::kDay) {
        column.Add(static_cast<int32_t>(FloorDiv(hours, 24)));
        continue;
      }
      const auto [known, is_new] = by_hour.try_emplace(hours);
      if (is_new) known->second = FromHours(derived.transform, hours);
      column.AddScalar(known->second);
    }
  }
  return column.Take();
}

std::string EscapeAsHive(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool special = static_cast<unsigned char>(c) < 0x20 || std::string_view("\x7F\"#%'*/:=?\\{[]^").contains(c);
    escaped += special ? fmt::format("%{:02X}", c) : std::string(1, c);
  }
  return escaped;
}

std::string PartitionFolder(std::string_view name, const std::optional<std::string>& value) {
  std::string folder = EscapeAsHive(name) + "=" + (value ? EscapeAsHive(*value) : std::string(kNullPartition));
  if (folder.size() <= kFolderBytesMax) return folder;
  size_t kept = kFolderBytesMax - 17;
  while (IsUtf8Continuation(folder[kept]) || folder[kept - 1] == '%' || folder[kept - 2] == '%') --kept;
  return fmt::format("{}-{:016x}", folder.substr(0, kept), Hash64(folder));
}

}  // namespace lakefeed
