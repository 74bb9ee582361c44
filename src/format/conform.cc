#include "format/conform.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/datum.h>

#include "format/arrow_util.h"

namespace lakefeed {
namespace {

bool HasNullUnder(const arrow::ArrayData& parent, const arrow::ArrayData& child) {
  if (child.GetNullCount() == 0) return false;
  for (int64_t row = 0; row < parent.length; ++row) {
    if (!IsNullAt(parent, row) && IsNullAt(child, parent.offset + row)) return true;
  }
  return false;
}

// Each step returns null, after noting the cause, if the values do not fit.
class Conformer {
 public:
  explicit Conformer(bool drop_others) : drop_others_(drop_others) {}

  Array Struct(const Array& array, const Type& from, const Type& to, const std::vector<Scalar>& fillers,
               const std::string& path) {
    std::vector<Array> members(to.fields.size());
    for (size_t i = 0; i < from.fields.size(); ++i) {
      const Field& field = from.fields[i];
      const auto place = to.Match(field.name, i);
      if (!place && drop_others_) continue;
      if (!place || members[*place]) return Fail(path + field.name, "has no column");
      members[*place] = Any(array->child_data[i], field.type, to.fields[*place].type, path + field.name);
      if (!members[*place]) return nullptr;
    }
    const int64_t length = array->offset + array->length;
    for (size_t i = 0; i < members.size(); ++i) {
      const Field& field = to.fields[i];
      if (!members[i] && i < fillers.size() && !std::holds_alternative<std::monostate>(fillers[i])) {
        members[i] = TakeRows(ArrayOf(field.type, {fillers[i]}), std::vector<int32_t>(length, 0));
      } else if (!members[i]) {
        members[i] = Check(arrow::MakeArrayOfNull(ToArrow(field.type), length))->data();
      }
      if (!field.nullable && HasNullUnder(*array, *members[i]))
        return Fail(path + field.name, "is NOT NULL, and a row has no value");
    }
    return With(array, ToArrow(to), std::move(members));
  }

  std::string TakeCause() { return std::move(cause_); }

 private:
  Array Any(const Array& array, const Type& from, const Type& to, const std::string& path) {
    if (!from.is_nested() && CanConvert(from, to)) return Leaf(array, from, to, path);
    if (from.kind != to.kind)
      return Fail(path, fmt::format("is {}, which does not convert to {}", from.ToString(), to.ToString()));
    if (to.kind == TypeKind::kStruct) return Struct(array, from, to, {}, path + ".");
    const bool is_map = to.kind == TypeKind::kMap;
    std::vector<Array> parts = is_map ? array->child_data[0]->child_data : array->child_data;
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i] = Any(parts[i], from.fields[i].type, to.fields[i].type, path);
      if (!parts[i]) return nullptr;
      if (!to.fields[i].nullable && parts[i]->GetNullCount() > 0)
        return Fail(path, "may not hold nulls, and a row's does");
    }
    const auto type = ToArrow(to);
    if (is_map) parts = {With(array->child_data[0], type->field(0)->type(), parts)};
    return With(array, type, std::move(parts));
  }

  Array Leaf(Array array, const Type& from, const Type& to, const std::string& path) {
    if (from == to) return array;
    if (from.is_text() || from.is_timestamp()) return With(array, ToArrow(to), {});
    // Arrow casts an integer only to a decimal that holds all of its type.
    if (from.is_integer() && to.kind == TypeKind::kDecimal)
      array = Check(arrow::compute::Cast(array, arrow::decimal128(38, 0))).array();
    const auto cast = arrow::compute::Cast(array, ToArrow(to));
    return cast.ok() ? cast->array()
                     : Fail(path, fmt::format("holds a value that does not fit {}: {}", to.ToString(),
                                              cast.status().message()));
  }

  static Array With(const Array& array, std::shared_ptr<arrow::DataType> type, std::vector<Array> children) {
    Array changed = array->Copy();
    changed->type = std::move(type);
    changed->child_data = std::move(children);
    return changed;
  }

  Array Fail(const std::string& path, const std::string& cause) {
    cause_ = fmt::format("'{}' {}", path, cause);
    return nullptr;
  }

  bool drop_others_;
  std::string cause_;
};

}  // namespace

bool CanConvert(const Type& from, const Type& to) {
  if (from.is_nested() || to.is_nested()) return false;
  if (from.kind == to.kind) return true;
  if (from.is_integer()) return to.is_number();
  if (from.is_text()) return to.is_text() || to.kind == TypeKind::kBinary;
  if (from.kind == TypeKind::kBinary) return to.kind == TypeKind::kString;
  if (from.kind == TypeKind::kFloat) return to.kind == TypeKind::kDouble;
  // A time without a zone is read as UTC.
  return to.is_timestamp() && (from.kind == TypeKind::kDate || from.kind == TypeKind::kTimestampNtz);
}

Conformed Conform(const RowBatch& rows, const Schema& from, const Schema& to, const std::vector<Scalar>& fillers,
                  bool drop_others) {
  Conformer conformer(drop_others);
  RowBatch conformed = conformer.Struct(rows, from, to, fillers, "");
  return {std::move(conformed), conformer.TakeCause()};
}

}  // namespace lakefeed
