#include "target/constraints.h"

#include <fmt/format.h>

#include <span>

#include "base/text.h"
#include "format/arrow_util.h"

namespace lakefeed {
namespace {

// `at` counts from the array's own offset, and `path` leads on from a value of this type.
bool Breaks(const arrow::ArrayData& array, const Type& type, int64_t at, std::span<const size_t> path,
            const Constraint& constraint) {
  if (IsNullAt(array, at)) return !constraint.characters_max;
  if (path.empty()) {
    if (!constraint.characters_max) return false;
    const std::string_view text = BytesAt(array, at);
    return Utf8Prefix(text, *constraint.characters_max).size() < text.size();
  }
  const Type& inner = type.fields[path[0]].type;
  if (type.kind == TypeKind::kStruct)
    return Breaks(*array.child_data[path[0]], inner, array.offset + at, path.subspan(1), constraint);
  const arrow::ArrayData& items = *array.child_data[0];
  const auto* const offsets = array.GetValues<int32_t>(1);
  for (int64_t item = offsets[at]; item < offsets[at + 1]; ++item) {
    if (type.kind == TypeKind::kList
            ? Breaks(items, inner, item, path.subspan(1), constraint)
            : Breaks(*items.child_data[path[0]], inner, items.offset + item, path.subspan(1), constraint))
      return true;
  }
  return false;
}

std::string ReasonFor(const Constraint& constraint, const Schema& schema) {
  std::vector<std::string> names;
  const Type* type = &schema;
  for (const size_t step : constraint.path) {
    if (type->kind == TypeKind::kStruct) names.push_back(type->fields[step].name);
    type = &type->fields[step].type;
  }
  if (!constraint.characters_max)
    return fmt::format("'{}' is NOT NULL in the target, and has no value", Join(names, "."));
  return fmt::format("'{}' has more than the {} characters that the target's VARCHAR or CHAR takes", Join(names, "."),
                     *constraint.characters_max);
}

}  // namespace

std::map<int64_t, std::string> FindViolations(const RowBatch& rows, const WriteLayout& layout) {
  std::map<int64_t, std::string> violations;
  for (const Constraint& constraint : layout.constraints) {
    for (int64_t row = 0; row < LengthOf(rows); ++row) {
      if (Breaks(*rows, layout.schema, row, constraint.path, constraint))
        violations.emplace(row, ReasonFor(constraint, layout.schema));
    }
  }
  return violations;
}

}  // namespace lakefeed
