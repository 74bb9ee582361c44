#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "format/avro/avro_values.h"

// Avro values as JSON trees, for metadata. A union is its branch, and bytes are a string. Reading throws DamagedFile.
namespace lakefeed {

Json ReadAvroAsJson(AvroDecoder& in, const AvroType& type);
// A member that a record lacks is null.
void WriteJsonAsAvro(AvroEncoder& out, const AvroType& type, const Json& value);

}  // namespace lakefeed
