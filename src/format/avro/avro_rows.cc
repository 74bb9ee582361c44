#include "format/avro/avro_rows.h"

#include <algorithm>

#include "base/error.h"
#include "format/number.h"

namespace lakefeed {
namespace {

using Kind = AvroType::Kind;

Type LongType(std::string_view logical) {
  if (logical == "time-micros") return {TypeKind::kTime};
  const bool in_millis = logical.ends_with("-millis");
  if (logical == "timestamp-micros" || logical == "timestamp-millis")
    return {.kind = TypeKind::kTimestampTz, .in_millis = in_millis};
  if (logical == "local-timestamp-micros" || logical == "local-timestamp-millis")
    return {.kind = TypeKind::kTimestampNtz, .in_millis = in_millis};
  if (logical == "timestamp-nanos") return {TypeKind::kTimestampTzNs};
  return {logical == "local-timestamp-nanos" ? TypeKind::kTimestampNtzNs : TypeKind::kInt64};
}

std::optional<Type> NestedType(const AvroType& avro) {
  Type type;
  for (const AvroType& part : avro.parts) {
    auto field = FieldOfAvro(part);
    if (!field) return std::nullopt;
    type.fields.push_back(std::move(*field));
  }
  if (avro.kind == Kind::kRecord) return type;
  Field& item = type.fields[0];
  Type items = avro.kind == Kind::kArray ? Type::List(std::move(item.type))
                                         : Type::Map({TypeKind::kString}, std::move(item.type));
  items.fields.back().nullable = item.nullable;
  return items;
}

std::optional<Type> TypeOf(const AvroType& avro) {
  const std::string& logical = avro.logical_type;
  if (logical == "variant" || avro.precision > kDecimalDigitsMax || avro.scale < 0 || avro.scale > avro.precision)
    return std::nullopt;
  if (avro.precision > 0 && (avro.kind == Kind::kBytes || avro.kind == Kind::kFixed))
    return Type::Decimal(avro.precision, avro.scale);
  switch (avro.kind) {
    case Kind::kBoolean: return Type{TypeKind::kBool};
    case Kind::kInt:
      return Type{logical == "date" ? TypeKind::kDate
                                    : (logical == "time-millis" ? TypeKind::kTime : TypeKind::kInt32)};
    case Kind::kLong: return LongType(logical);
    case Kind::kFloat: return Type{TypeKind::kFloat};
    case Kind::kDouble: return Type{TypeKind::kDouble};
    case Kind::kBytes: return Type{TypeKind::kBinary};
    case Kind::kNull:
    case Kind::kString:
    case Kind::kEnum: return Type{TypeKind::kString};
    case Kind::kFixed:
      return avro.size == 0 ? std::nullopt : std::optional(Type{TypeKind::kFixed, static_cast<int>(avro.size)});
    case Kind::kRecord:
    case Kind::kArray:
    case Kind::kMap: return NestedType(avro);
    default: return std::nullopt;
  }
}

void AddScalar(AvroDecoder& in, const AvroType& avro, ColumnBuilder& column) {
  Scalar value = in.Read(avro);
  if (column.kind == TypeKind::kDecimal) {
    value = FromBigEndian(std::get<std::string>(value));
    if (IsNull(value)) throw DamagedFile("a decimal in '{}' has no bytes, or too many", column.field->name);
  } else if (avro.kind == Kind::kEnum) {
    const Int128 symbol = std::get<Int128>(value);
    if (symbol < 0 || symbol >= std::ssize(avro.symbols)) throw DamagedFile("an Avro enum lacks a value's symbol");
    value = avro.symbols[static_cast<size_t>(symbol)];
  } else if (avro.kind == Kind::kInt && column.kind == TypeKind::kTime) {
    std::get<Int128>(value) *= 1000;
  }
  column.AddScalar(value);
}

void AddValue(AvroDecoder& in, const AvroType& type, ColumnBuilder& column) {
  const AvroType& avro = in.Branch(type);
  if (avro.kind == Kind::kNull) return column.AddNull();
  if (avro.kind == Kind::kString) return column.AddBytes(in.Bytes());
  if (avro.kind == Kind::kRecord) {
    for (size_t i = 0; i < avro.parts.size(); ++i) {
      column.children[i].PadTo(column.length);
      AddValue(in, avro.parts[i], column.children[i]);
    }
    ++column.length;
  } else if (avro.kind == Kind::kArray || avro.kind == Kind::kMap) {
    in.ForEachInBlocks([&] {
      if (avro.kind == Kind::kMap) column.children[0].AddBytes(in.Bytes());
      AddValue(in, avro.parts[0], column.children.back());
    });
    column.EndItems();
  } else {
    AddScalar(in, avro, column);
  }
}

std::unique_ptr<Field> Choose(const AvroType& record, const std::function<bool(const Field&)>& wanted,
                              std::vector<bool>& is_wanted) {
  if (record.kind != Kind::kRecord) throw DamagedFile("its Avro schema is not a record");
  auto root = std::make_unique<Field>();
  for (const AvroType& part : record.parts) {
    auto field = FieldOfAvro(part);
    is_wanted.push_back(field && wanted(*field));
    if (field && is_wanted.back()) root->type.fields.push_back(std::move(*field));
  }
  return root;
}

}  // namespace

std::optional<Field> FieldOfAvro(const AvroType& field) {
  return TypeOf(field.WithoutNull()).transform([&](Type type) {
    const bool nullable =
        field.kind == Kind::kNull ||
        (field.kind == Kind::kUnion && std::ranges::contains(field.parts, Kind::kNull, &AvroType::kind));
    return Field{.name = field.field_name, .type = std::move(type), .nullable = nullable};
  });
}

AvroRows::AvroRows(const AvroType& record, const std::function<bool(const Field&)>& wanted)
    : record_(record), root_(Choose(record, wanted, is_wanted_)), rows_(*root_) {}

void AvroRows::Add(std::string_view datum) {
  AvroDecoder in(datum);
  auto column = rows_.children.begin();
  for (size_t i = 0; i < is_wanted_.size(); ++i)
    is_wanted_[i] ? AddValue(in, record_.parts[i], *column++) : in.Skip(record_.parts[i]);
  if (!in.at_end()) throw DamagedFile("an Avro record is longer than its schema says");
  ++rows_.length;
}

}  // namespace lakefeed
