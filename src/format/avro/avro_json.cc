#include "format/avro/avro_json.h"

#include "base/json.h"

namespace lakefeed {

using Kind = AvroType::Kind;

Json ReadAvroAsJson(AvroDecoder& in, const AvroType& type) {
  const AvroType& actual = in.Branch(type);
  Json value = actual.kind == Kind::kArray ? Json::array() : Json::object();
  if (actual.kind == Kind::kRecord) {
    for (const AvroType& field : actual.parts) value[field.field_name] = ReadAvroAsJson(in, field);
  } else if (actual.kind == Kind::kArray) {
    in.ForEachInBlocks([&] { value.push_back(ReadAvroAsJson(in, actual.parts[0])); });
  } else if (actual.kind == Kind::kMap) {
    in.ForEachInBlocks([&] {
      Json& entry = value[std::string(in.Bytes())];
      entry = ReadAvroAsJson(in, actual.parts[0]);
    });
  } else {
    Scalar scalar = in.Read(actual);
    if (auto* const bytes = std::get_if<std::string>(&scalar)) return std::move(*bytes);
    if (const auto* const real = std::get_if<double>(&scalar)) return *real;
    if (IsNull(scalar)) return nullptr;
    const auto number = static_cast<int64_t>(std::get<Int128>(scalar));
    return actual.kind == Kind::kBoolean ? Json(number != 0) : Json(number);
  }
  return value;
}

void WriteJsonAsAvro(AvroEncoder& out, const AvroType& type, const Json& value) {
  const AvroType& actual = out.Branch(type, value.is_null());
  switch (actual.kind) {
    case Kind::kNull: return;
    case Kind::kRecord:
      for (const AvroType& field : actual.parts) WriteJsonAsAvro(out, field, Member(value, field.field_name));
      return;
    case Kind::kArray:
    case Kind::kMap:
      if (!value.empty()) out.Long(std::ssize(value));
      for (const auto& [key, item] : value.items()) {
        if (actual.kind == Kind::kMap) out.Bytes(key);
        WriteJsonAsAvro(out, actual.parts[0], item);
      }
      return out.Long(0);
    case Kind::kBoolean: return out.Write(actual, Int128{value.get<bool>()});
    case Kind::kFloat:
    case Kind::kDouble: return out.Write(actual, value.get<double>());
    case Kind::kBytes:
    case Kind::kString:
    case Kind::kFixed: return out.Write(actual, value.get<std::string>());
    default: return out.Long(value.get<int64_t>());
  }
}

}  // namespace lakefeed
