#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/json_fwd.h"
#include "format/types.h"

// Between Iceberg's schemas and ours.
namespace lakefeed::iceberg {

// Every field has its id, and as its fallback its `initial-default`. A column that we cannot read stands as a
// blob, and is noted in `unreadable` with what it needs.
Schema SchemaForReading(const Json& stored, std::map<size_t, std::string>& unreadable);

// The same with `write-default`, and with incoming names as origins. Columns of the type unknown, which are never
// stored, are left out. Throws kConfig for a column that we cannot write.
Schema SchemaForWriting(const Json& stored);

// The way from a column, through structs of one member each, to the field with this id; if there is one.
std::optional<Field> PathToField(const Schema& schema, int id);
Type TypeAtEnd(const Field& path);

// Adds each field of `incoming`, at any depth, that `stored` lacks, with ids after `last_id`, and under no
// name that is `reserved`, in lower case. Throws kConfig where a type does not convert to the table's.
void Accommodate(Json& stored, const Schema& incoming, int format_version, std::set<std::string> reserved,
                 int& last_id);

}  // namespace lakefeed::iceberg
