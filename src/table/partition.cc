#include "table/partition.h"

#include <algorithm>
#include <unordered_map>

#include "base/calendar.h"
#include "base/checksum.h"
#include "base/text.h"
#include "format/arrow_util.h"
#include "format/column_builder.h"

namespace lakefeed {
namespace {

constexpr std::string_view kTransformNames[] = {"identity", "year", "month", "day", "hour"};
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
    default: return Int128{FloorMod(hours, 24)};
  }
}

std::string EscapeAsHive(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool special = static_cast<unsigned char>(c) < 0x20 || std::string_view("\x7F\"#%'*/:=?\\{[]^").contains(c);
    escaped += special ? fmt::format("%{:02X}", c) : std::string(1, c);
  }
  return escaped;
}

}  // namespace

PartitionField PartitionField::Parse(std::string_view text) {
  text = Trim(text);
  const size_t open = text.find('(');
  const auto unquoted = [](std::string_view name) {
    const bool quoted = name.size() > 2 && name.front() == '"' && name.back() == '"';
    return std::string(quoted ? name.substr(1, name.size() - 2) : name);
  };
  const bool is_call = open != std::string_view::npos && open > 0 && text.ends_with(')') &&
                       std::ranges::all_of(text.substr(0, open), IsLetter);
  if (!is_call) return {.column = unquoted(text)};
  std::string name = FoldCase(text.substr(0, open));
  if (name.ends_with('s')) name.pop_back();
  const auto* const known = std::ranges::find(kTransformNames, name == "date" ? "day" : name);
  if (known == std::end(kTransformNames)) {
    throw Error(ErrorKind::kConfig, "cannot partition by '{}': give a column, or year, month, day or hour of one",
                text);
  }
  return {static_cast<Transform>(known - std::begin(kTransformNames)),
          unquoted(Trim(text.substr(open + 1, text.size() - open - 2)))};
}

std::string_view PartitionField::TransformName() const { return kTransformNames[std::to_underlying(transform)]; }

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
  if (transform == Transform::kIdentity) return source.is_nested() ? std::nullopt : std::optional(source);
  if (!source.is_temporal()) return std::nullopt;
  if (transform == Transform::kDay) return Type{TypeKind::kDate};
  const bool is_text =
      transform == Transform::kMonth || transform == Transform::kHour || transform == Transform::kDayText;
  return Type{is_text ? TypeKind::kString : TypeKind::kInt32};
}

Array Derive(const DerivedColumn& derived, const Schema& schema, const RowBatch& rows) {
  std::vector<Array> chain;
  for (const size_t index : derived.source) chain.push_back(ChildOf(chain.empty() ? rows : chain.back(), index));
  const Type& source = FieldAt(schema, derived.source).type;
  ColumnBuilder column(schema.fields[derived.column]);
  std::unordered_map<int64_t, Scalar> by_hour;
  for (int64_t row = 0; row < rows->length; ++row) {
    if (std::ranges::any_of(chain, [&](const Array& array) { return IsNullAt(*array, row); })) {
      column.AddNull();
    } else if (derived.transform == Transform::kIdentity) {
      column.AddScalar(ScalarAt(chain.back(), source, row));
    } else {
      const int64_t hours = source.kind == TypeKind::kDate
                                ? int64_t{24} * chain.back()->GetValues<int32_t>(1)[row]
                                : FloorDiv(chain.back()->GetValues<int64_t>(1)[row], kHourUs);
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

std::string PartitionFolder(std::string_view name, const std::optional<std::string>& value) {
  std::string folder = EscapeAsHive(name) + "=" + (value ? EscapeAsHive(*value) : std::string(kNullPartition));
  if (folder.size() <= kFolderBytesMax) return folder;
  size_t kept = kFolderBytesMax - 17;
  while (IsUtf8Continuation(folder[kept]) || folder[kept - 1] == '%' || folder[kept - 2] == '%') --kept;
  return fmt::format("{}-{:016x}", folder.substr(0, kept), Hash64(folder));
}

}  // namespace lakefeed
