#include "sql/duckdb/duckdb_types.h"

#include <arrow/c/bridge.h>
#include <arrow/compute/cast.h>
#include <arrow/datum.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>

#include "format/arrow_util.h"
#include "format/conform.h"

namespace lakefeed::duck {
namespace {

// A kind's first pair is the one that is given to DuckDB.
using KindAndId = std::pair<TypeKind, TypeId>;
constexpr KindAndId kScalars[] = {
    {TypeKind::kBool, TypeId::kBoolean},
    {TypeKind::kInt8, TypeId::kTinyint},
    {TypeKind::kInt16, TypeId::kSmallint},
    {TypeKind::kInt32, TypeId::kInteger},
    {TypeKind::kInt64, TypeId::kBigint},
    {TypeKind::kFloat, TypeId::kFloat},
    {TypeKind::kDouble, TypeId::kDouble},
    {TypeKind::kString, TypeId::kVarchar},
    {TypeKind::kBinary, TypeId::kBlob},
    {TypeKind::kFixed, TypeId::kBlob},
    {TypeKind::kUuid, TypeId::kUuid},
    {TypeKind::kDate, TypeId::kDate},
    {TypeKind::kTime, TypeId::kTime},
    {TypeKind::kTimestampTz, TypeId::kTimestampTz},
    {TypeKind::kTimestampNtz, TypeId::kTimestamp},
    {TypeKind::kTimestampNtzNs, TypeId::kTimestampNs},
    {TypeKind::kInt16, TypeId::kUTinyint},
    {TypeKind::kInt32, TypeId::kUSmallint},
    {TypeKind::kInt64, TypeId::kUInteger},
    {TypeKind::kInt32, TypeId::kNull},
    {TypeKind::kTimestampNtz, TypeId::kTimestampS},
    {TypeKind::kTimestampNtz, TypeId::kTimestampMs},
};

std::shared_ptr<arrow::Field> ArrowField(const Field& field) {
  const Type& type = field.type;
  arrow::FieldVector parts;
  for (const Field& part : type.fields) parts.push_back(ArrowField(part));
  if (type.kind == TypeKind::kStruct) return arrow::field(field.name, arrow::struct_(parts));
  if (type.kind == TypeKind::kList) return arrow::field(field.name, arrow::list(parts[0]));
  if (type.kind == TypeKind::kMap)
    return arrow::field(field.name, std::make_shared<arrow::MapType>(parts[0]->WithNullable(false), parts[1]));
  return arrow::field(
      field.name, ToArrow(type),
      type.kind == TypeKind::kUuid ? arrow::key_value_metadata({"ARROW:extension:name"}, {"arrow.uuid"}) : nullptr);
}

std::optional<Type> FromOwned(LogicalType* type) { return FromDuckDb(Owned<LogicalType>(type).get()); }

std::optional<Type> FromStruct(LogicalType* type) {
  Type members;
  for (Index i = 0; i < duckdb_struct_type_child_count(type); ++i) {
    const auto member = FromOwned(duckdb_struct_type_child_type(type, i));
    if (!member) return std::nullopt;
    const std::string name = Owned<char>(duckdb_struct_type_child_name(type, i)).get();
    members.Add({name.empty() ? fmt::format("v{}", i + 1) : name, *member});
  }
  return members;
}

Array Cast(const Array& array, const std::shared_ptr<arrow::DataType>& type) {
  const auto cast = arrow::compute::Cast(array, type);
  if (!cast.ok()) throw Error(ErrorKind::kData, "cannot give out a value of the result: {}", cast.status().message());
  return cast->array();
}

}  // namespace

Type ForSql(const Type& type) {
  if (type.kind == TypeKind::kJson) return {TypeKind::kString};
  if (type.is_nanos()) return {TypeKind::kTimestampNtzNs};
  Type seen{type.kind, type.precision, type.scale};
  for (const Field& field : type.fields) {
    std::string name = field.name.empty() ? "_" : field.name;
    std::ranges::replace(name, '\0', '_');  // DuckDB takes names as C strings
    seen.Add({std::move(name), ForSql(field.type)});
  }
  if (seen.kind == TypeKind::kMap) seen.fields[0].nullable = false;
  return seen;
}

Owned<LogicalType> ToDuckDb(const Type& type) {
  std::vector<Owned<LogicalType>> owners;
  std::vector<LogicalType*> parts;
  std::vector<const char*> names;
  for (const Field& field : type.fields) {
    parts.push_back(owners.emplace_back(ToDuckDb(field.type)).get());
    names.push_back(field.name.c_str());
  }
  switch (type.kind) {
    case TypeKind::kDecimal: return Owned<LogicalType>(duckdb_create_decimal_type(type.precision, type.scale));
    case TypeKind::kList: return Owned<LogicalType>(duckdb_create_list_type(parts[0]));
    case TypeKind::kMap: return Owned<LogicalType>(duckdb_create_map_type(parts[0], parts[1]));
    case TypeKind::kStruct:
      return Owned<LogicalType>(duckdb_create_struct_type(parts.data(), names.data(), parts.size()));
    default:
      return Owned<LogicalType>(
          duckdb_create_logical_type(std::ranges::find(kScalars, type.kind, &KindAndId::first)->second));
  }
}

void ExportSchema(const Schema& schema, ArrowSchema& out) {
  Check(arrow::ExportField(*ArrowField({"", schema}), &out));
}

std::optional<Type> FromDuckDb(LogicalType* type) {
  const TypeId id = duckdb_get_type_id(type);
  if (const Owned<char> alias(duckdb_logical_type_get_alias(type)); alias && std::string_view(alias.get()) == "JSON")
    return Type{TypeKind::kJson};
  switch (id) {
    case TypeId::kDecimal: return Type::Decimal(duckdb_decimal_width(type), duckdb_decimal_scale(type));
    case TypeId::kUBigint: return Type::Decimal(20, 0);
    case TypeId::kHugeint: return Type::Decimal(kDecimalDigitsMax, 0);
    case TypeId::kList: return FromOwned(duckdb_list_type_child_type(type)).transform(Type::List);
    case TypeId::kArray: return FromOwned(duckdb_array_type_child_type(type)).transform(Type::List);
    case TypeId::kStruct: return FromStruct(type);
    case TypeId::kMap: {
      const auto key = FromOwned(duckdb_map_type_key_type(type));
      const auto value = FromOwned(duckdb_map_type_value_type(type));
      return key && value ? std::optional(Type::Map(*key, *value)) : std::nullopt;
    }
    default: break;
  }
  const auto* const scalar = std::ranges::find(kScalars, id, &KindAndId::second);
  return scalar == std::end(kScalars) ? std::nullopt : std::optional(Type{scalar->first});
}

Array Adopt(const Array& exported, const Type& type) {
  if (type.kind == TypeKind::kUuid) return ConvertColumn(exported, {TypeKind::kString}, type, "").rows;
  const auto ours = ToArrow(type);
  Array array = exported->Copy();
  if (type.kind == TypeKind::kTimestampTz) array->type = ours;
  if (!type.is_nested()) return array->type->Equals(*ours) ? array : Cast(array, ours);
  if (array->type->id() == arrow::Type::FIXED_SIZE_LIST) array = Cast(array, arrow::list(array->type->field(0)));
  std::vector<Array>& members = Relabel(array, ours).child_data;
  for (size_t i = 0; i < type.fields.size(); ++i) members[i] = Adopt(members[i], type.fields[i].type);
  return array;
}

void CheckConversion(ErrorData* error) {
  if (const Owned<ErrorData> owner(error); owner && duckdb_error_data_has_error(error))
    throw Error(ErrorKind::kData, "cannot pass rows to or from SQL: {}", duckdb_error_data_message(error));
}

}  // namespace lakefeed::duck
