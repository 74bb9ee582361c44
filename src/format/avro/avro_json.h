#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "format/avro/avro_values.h"

// Converts between Avro values and JSON trees, for metadata. A union is the value of its branch, and bytes are a
// string.
namespace lakefeed {

// Decodes one Avro value of `type` into a JSON tree. Throws DamagedFile.
Json ReadAvroAsJson(AvroDecoder& in, const AvroType& type);
// Encodes a JSON tree as an Avro value of `type`. A field that the JSON object lacks is written as null.
void WriteJsonAsAvro(AvroEncoder& out, const AvroType& type, const Json& value);

}  // namespace lakefeed
