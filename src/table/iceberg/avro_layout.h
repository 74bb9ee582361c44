#pragma once

#include <optional>
#include <string>
#include <variant>

#include "base/json.h"
#include "format/avro/avro_values.h"

// Helpers that manifests and manifest lists share, for Avro fields that are identified by Iceberg's field ids.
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

// Points at the struct member that holds a field's value, so that one mapping from ids to members serves both reading
// and writing. std::monostate means that no member holds the field.
using Slot = std::variant<std::monostate, int64_t*, std::optional<int64_t>*, std::string*, std::optional<std::string>*>;

// Decodes a field into its slot, or skips the field if the slot is empty. A null leaves the member as it is. Throws
// DamagedFile.
void ReadSlot(AvroDecoder& decoder, const AvroType& field, const Slot& slot);
// Encodes the slot's value as `field`. An empty slot, or an unset optional, is written as null.
void WriteSlot(AvroEncoder& encoder, const AvroType& field, const Slot& slot);

}  // namespace lakefeed::iceberg
