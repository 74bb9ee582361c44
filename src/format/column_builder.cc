#include "format/column_builder.h"

#include "format/arrow_util.h"

namespace lakefeed {
namespace {

uint32_t WidthOf(const Type& type) {
  switch (type.kind) {
    case TypeKind::kBool:
    case TypeKind::kInt8: return 1;
    case TypeKind::kInt16: return 2;
    case TypeKind::kInt32:
    case TypeKind::kFloat:
    case TypeKind::kDate: return 4;
    case TypeKind::kInt64:
    case TypeKind::kDouble:
    case TypeKind::kTimestampTz:
    case TypeKind::kTimestampTzNs:
    case TypeKind::kTimestampNtzNs:
    case TypeKind::kTime:
    case TypeKind::kTimestampNtz: return 8;
    case TypeKind::kDecimal: return 16;
    default: return type.fixed_bytes();
  }
}

uint8_t* FillBits(Buffer& bits, uint32_t count, int byte) {
  bits.Clear();
  const size_t bytes = (size_t{count} + 7) / 8;
  return static_cast<uint8_t*>(std::memset(bits.Extend(bytes), byte, bytes));
}

}  // namespace

ColumnBuilder::ColumnBuilder(const Field& described_by)
    : field(&described_by),
      kind(field->type.kind),
      width(WidthOf(field->type)),
      filler(field->fallback),
      arrow_type_(ToArrow(field->type)) {
  children.reserve(field->type.fields.size());
  for (const Field& child : field->type.fields) children.emplace_back(child);
  values.Room(0);
  if (width == 0 && kind != TypeKind::kStruct) offsets.Push(int32_t{0});
}

void ColumnBuilder::AddNull() {
  null_rows.Push(length);
  if (width != 0) {
    char* const value = values.Extend(width);
    std::memset(value, 0, 16);
    if (width > 16) std::memset(value, 0, width);
  } else if (kind != TypeKind::kStruct) {
    offsets.Push(offsets.as<int32_t>()[length]);
  }
  ++length;
}

void ColumnBuilder::AddScalar(const Scalar& value) {
  if (std::holds_alternative<std::monostate>(value)) {
    AddNull();
  } else if (kind == TypeKind::kStruct) {
    ++length;
  } else if (const auto* const integer = std::get_if<Int128>(&value)) {
    std::memcpy(values.Extend(width), integer, 16);  // the low bytes come first
    ++length;
  } else if (const auto* const bytes = std::get_if<std::string>(&value)) {
    values.Append(*bytes);
    width == 0 ? EndBytes() : void(++length);
  } else if (kind == TypeKind::kFloat) {
    Add(static_cast<float>(std::get<double>(value)));
  } else {
    Add(std::get<double>(value));
  }
}

bool ColumnBuilder::AddInteger(int64_t value) {
  const int64_t above = value >> (8 * width - 1);
  if (above != 0 && above != -1) return false;
  std::memcpy(values.Extend(width), &value, sizeof(value));
  ++length;
  return true;
}

void ColumnBuilder::Truncate(uint32_t rows) {
  length = std::min(length, rows);
  size_t nulls = length == 0 ? 0 : null_rows.size() / sizeof(uint32_t);
  while (nulls > 0 && null_rows.as<uint32_t>()[nulls - 1] >= length) --nulls;
  null_rows.Truncate(nulls * sizeof(uint32_t));
  if (width != 0) {
    values.Truncate(size_t{length} * width);
    return;
  }
  uint32_t items = length;
  if (kind != TypeKind::kStruct) {
    items = offsets.as<int32_t>()[length];
    offsets.Truncate((size_t{length} + 1) * sizeof(int32_t));
    if (children.empty()) values.Truncate(items);
  }
  for (ColumnBuilder& child : children) child.Truncate(items);
}

Array ColumnBuilder::View() { return Build(false); }

Array ColumnBuilder::Take() {
  Array array = Build(true);
  Truncate(0);
  return array;
}

Array ColumnBuilder::Build(bool copy) {
  const auto share = [copy](const Buffer& bytes) {
    auto view = std::make_shared<arrow::Buffer>(bytes.view());
    return copy ? Check(view->CopySlice(0, view->size())) : view;
  };
  const std::span nulls(null_rows.as<uint32_t>(), null_rows.size() / sizeof(uint32_t));
  arrow::BufferVector buffers = {nullptr};
  if (!nulls.empty()) {
    uint8_t* const bits = FillBits(validity_bits_, length, 0xFF);
    for (const uint32_t row : nulls) bits[row / 8] &= ~(1U << row % 8);
    buffers[0] = share(validity_bits_);
  }
  if (!offsets.empty()) buffers.push_back(share(offsets));
  if (kind == TypeKind::kBool) {
    uint8_t* const bits = FillBits(value_bits_, length, 0);
    for (uint32_t row = 0; row < length; ++row) bits[row / 8] |= values.as<uint8_t>()[row] << row % 8;
    buffers.push_back(share(value_bits_));
  } else if (!field->type.is_nested()) {
    buffers.push_back(share(values));
  }
  std::vector<Array> members;
  for (ColumnBuilder& child : children) {
    if (kind == TypeKind::kStruct) child.PadTo(length);
    members.push_back(child.Build(copy));
  }
  if (kind == TypeKind::kMap) {
    members = {arrow::ArrayData::Make(arrow_type_->field(0)->type(), children[0].length, {nullptr}, members, 0)};
  }
  return arrow::ArrayData::Make(arrow_type_, length, std::move(buffers), std::move(members), std::ssize(nulls));
}

}  // namespace lakefeed
