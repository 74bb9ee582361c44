#pragma once

#include <optional>
#include <string>
#include <variant>

#include "base/json.h"
#include "format/avro/avro_values.h"

// What manifests and manifest lists share: Avro fields that are known by their ids.
namespace lakefeed::iceberg {

inline Json RequiredField(int id, const std::string& name, Json type) {
  return {{"name", name}, {"type", std::move(type)}, {"field-id", id}};
}

inline Json OptionalField(int id, const std::string& name, Json type) {
  return {{"name", name}, {"type", Json::array({"null", std::move(type)})}, {"default", nullptr}, {"field-id", id}};
}

inline Json RecordOf(const std::string& name, Json fields) {
  return {{"type", "record"}, {"name", name}, {"fields", std::move(fields)}};
}

inline Json ArrayOfItems(int element_id, Json items) {
  return {{"type", "array"}, {"items", std::move(items)}, {"element-id", element_id}};
}

// The member that holds a field's value, so that one table of ids serves for reading and for writing.
using Slot = std::variant<std::monostate, int64_t*, std::optional<int64_t>*, std::string*, std::optional<std::string>*>;

// Skips the field if there is no slot. A null leaves the member as it is. Throws DamagedFile.
void ReadSlot(AvroDecoder& decoder, const AvroType& field, const Slot& slot);
void WriteSlot(AvroEncoder& encoder, const AvroType& field, const Slot& slot);

}  // namespace lakefeed::iceberg
