#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace lakefeed {

// An Avro schema, with the field ids that Iceberg adds to it.
struct AvroType {
  enum class Kind : uint8_t {
    kNull,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kFixed,
    kEnum,
    kRecord,
    kArray,
    kMap,
    kUnion,
  };

  // Parses a schema's JSON. Throws DamagedFile if it is malformed, and also for a type that contains itself.
  static AvroType Parse(const Json& schema);

  // The other branch if this is a union of null and one other type, and otherwise this type itself.
  const AvroType& WithoutNull() const;

  Kind kind = Kind::kNull;
  std::string logical_type;
  size_t size = 0;                   // of a fixed
  int precision = 0;                 // of a decimal
  int scale = 0;                     // of a decimal
  std::vector<std::string> symbols;  // of an enum
  // A record's fields; a union's branches; the one type of an array's items or a map's values.
  std::vector<AvroType> parts;
  // The name and Iceberg's id, if this type is that of a field of a record.
  std::string field_name;
  int field_id = -1;
};

// A legal Avro name, escaped as Iceberg does: "a b" becomes "a_x20b".
std::string AvroName(std::string_view name);

}  // namespace lakefeed
