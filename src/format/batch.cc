#include "format/batch.h"

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/compute/api_vector.h>
#include <arrow/datum.h>
#include <arrow/util/byte_size.h>

#include <cmath>

#include "base/calendar.h"
#include "base/text.h"
#include "format/arrow_util.h"
#include "format/column_builder.h"
#include "format/number.h"

namespace lakefeed {

std::shared_ptr<arrow::DataType> ToArrow(const Type& type) {
  switch (type.kind) {
    case TypeKind::kBool: return arrow::boolean();
    case TypeKind::kInt8: return arrow::int8();
    case TypeKind::kInt16: return arrow::int16();
    case TypeKind::kInt32: return arrow::int32();
    case TypeKind::kInt64: return arrow::int64();
    case TypeKind::kFloat: return arrow::float32();
    case TypeKind::kDouble: return arrow::float64();
    case TypeKind::kDecimal: return arrow::decimal128(type.precision, type.scale);
    case TypeKind::kString:
    case TypeKind::kJson: return arrow::utf8();
    case TypeKind::kBinary: return arrow::binary();
    case TypeKind::kDate: return arrow::date32();
    case TypeKind::kTimestampTz: return arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
    case TypeKind::kTimestampNtz: return arrow::timestamp(arrow::TimeUnit::MICRO);
    case TypeKind::kTimestampTzNs: return arrow::timestamp(arrow::TimeUnit::NANO, "UTC");
    case TypeKind::kTimestampNtzNs: return arrow::timestamp(arrow::TimeUnit::NANO);
    case TypeKind::kTime: return arrow::time64(arrow::TimeUnit::MICRO);
    case TypeKind::kUuid:
    case TypeKind::kFixed: return arrow::fixed_size_binary(type.fixed_bytes());
    case TypeKind::kList: return arrow::list(ToArrow(type.fields[0].type));
    case TypeKind::kMap: return arrow::map(ToArrow(type.fields[0].type), ToArrow(type.fields[1].type));
    case TypeKind::kStruct: break;
  }
  arrow::FieldVector members;
  for (const Field& field : type.fields) members.push_back(arrow::field(field.name, ToArrow(field.type)));
  return arrow::struct_(members);
}

int64_t LengthOf(const Array& array) { return array->length; }

bool IsNullIn(const Array& array, int64_t row) { return IsNullAt(*array, row); }

Array ChildOf(const Array& parent, size_t index) {
  return Slice(parent->child_data[index], parent->offset, parent->length);
}

Array Slice(const Array& array, int64_t offset, int64_t length) {
  return offset == 0 && length == array->length ? array : array->Slice(offset, length);
}

RowBatch MakeBatch(std::vector<Array> columns, int64_t rows) {
  arrow::FieldVector members;
  for (const Array& column : columns) members.push_back(arrow::field("", column->type));
  return arrow::ArrayData::Make(arrow::struct_(members), rows, {nullptr}, std::move(columns), 0);
}

RowBatch ColumnsOf(const RowBatch& rows, const std::vector<size_t>& columns) {
  std::vector<Array> chosen;
  chosen.reserve(columns.size());
  for (const size_t column : columns) chosen.push_back(ChildOf(rows, column));
  return MakeBatch(std::move(chosen), LengthOf(rows));
}

RowBatch WithColumn(const RowBatch& rows, const Array& last) {
  std::vector<Array> columns(rows->child_data.size() + 1, last);
  for (size_t i = 0; i + 1 < columns.size(); ++i) columns[i] = ChildOf(rows, i);
  return MakeBatch(std::move(columns), LengthOf(rows));
}

RowBatch Concatenate(const std::vector<RowBatch>& batches) {
  arrow::ArrayVector arrays;
  for (const RowBatch& rows : batches) arrays.push_back(arrow::MakeArray(rows));
  return Check(arrow::Concatenate(arrays))->data();
}

int64_t MemoryBytesOf(const Array& array) { return arrow::util::TotalBufferSize(*array); }

Array TakeRows(const Array& array, const std::vector<int32_t>& rows) {
  const Array indices =
      arrow::ArrayData::Make(arrow::int32(), std::ssize(rows), {nullptr, arrow::Buffer::Wrap(rows)}, 0);
  return Check(arrow::compute::Take(array, indices, arrow::compute::TakeOptions::NoBoundsCheck())).array();
}

Scalar ScalarAt(const Array& array, const Type& type, int64_t row) {
  if (IsNullAt(*array, row)) return {};
  switch (type.kind) {
    case TypeKind::kBool: return Int128{BitAt(array->buffers[1]->data(), array->offset + row)};
    case TypeKind::kInt8: return Int128{array->GetValues<int8_t>(1)[row]};
    case TypeKind::kInt16: return Int128{array->GetValues<int16_t>(1)[row]};
    case TypeKind::kInt32:
    case TypeKind::kDate: return Int128{array->GetValues<int32_t>(1)[row]};
    case TypeKind::kInt64:
    case TypeKind::kTimestampTz:
    case TypeKind::kTimestampTzNs:
    case TypeKind::kTimestampNtzNs:
    case TypeKind::kTime:
    case TypeKind::kTimestampNtz: return Int128{array->GetValues<int64_t>(1)[row]};
    case TypeKind::kFloat: return double{array->GetValues<float>(1)[row]};
    case TypeKind::kDouble: return array->GetValues<double>(1)[row];
    case TypeKind::kDecimal: return Load<Int128>(array->buffers[1]->data() + 16 * (array->offset + row));
    case TypeKind::kUuid:
    case TypeKind::kFixed:
      return std::string(array->GetValues<char>(1, (array->offset + row) * type.fixed_bytes()), type.fixed_bytes());
    default: return std::string(BytesAt(*array, row));
  }
}

Array ArrayOf(const Type& type, const std::vector<Scalar>& values) {
  const Field field{.type = type};
  ColumnBuilder column(field);
  for (const Scalar& value : values) column.AddScalar(value);
  return column.Take();
}

Array Repeat(const Type& type, const Scalar& value, int64_t rows) {
  if (IsNull(value)) return Check(arrow::MakeArrayOfNull(ToArrow(type), rows))->data();
  return TakeRows(ArrayOf(type, {value}), std::vector<int32_t>(rows, 0));
}

void AppendKey(std::string& key, const Scalar& value) {
  const auto append = [&](const auto& fixed) { key.append(reinterpret_cast<const char*>(&fixed), sizeof(fixed)); };
  key += static_cast<char>(value.index());
  if (const auto* const bytes = std::get_if<std::string>(&value)) {
    append(bytes->size());
    key += *bytes;
  } else if (const auto* const integer = std::get_if<Int128>(&value)) {
    append(*integer);
  } else if (const auto* const real = std::get_if<double>(&value)) {
    append(*real);
  }
}

std::string ScalarText(const Scalar& value, const Type& type) {
  if (const auto* const bytes = std::get_if<std::string>(&value)) {
    if (type.kind == TypeKind::kUuid) return FormatUuid(*bytes);
    return type.is_text() ? *bytes : Base64Encode(*bytes);
  }
  if (const auto* const real = std::get_if<double>(&value)) {
    if (std::isnan(*real)) return "NaN";
    if (std::isinf(*real)) return *real < 0 ? "-Infinity" : "Infinity";
    std::string text =
        type.kind == TypeKind::kFloat ? fmt::format("{}", static_cast<float>(*real)) : fmt::format("{}", *real);
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
  const auto* const integer = std::get_if<Int128>(&value);
  if (integer == nullptr) return "";
  // The extreme values stand for infinity, and are spelt as in SQL.
  if (const Int128 end = type.kind == TypeKind::kDate ? INT32_MAX : INT64_MAX;
      type.is_temporal() && (*integer == end || *integer == -end))
    return *integer > 0 ? "infinity" : "-infinity";
  switch (type.kind) {
    case TypeKind::kBool: return *integer != 0 ? "true" : "false";
    case TypeKind::kDate: return FormatDate(static_cast<int64_t>(*integer));
    case TypeKind::kTimestampTz: return FormatTimestamp(static_cast<int64_t>(*integer)) + "Z";
    case TypeKind::kTimestampNtz: return FormatTimestamp(static_cast<int64_t>(*integer));
    case TypeKind::kTimestampTzNs: return FormatTimestampNs(static_cast<int64_t>(*integer)) + "Z";
    case TypeKind::kTimestampNtzNs: return FormatTimestampNs(static_cast<int64_t>(*integer));
    case TypeKind::kTime: return FormatTimeOfDay(static_cast<int64_t>(*integer));
    default: return FormatDecimal(*integer, type.scale);
  }
}

}  // namespace lakefeed
