#pragma once

#include "base/json.h"
#include "base/text.h"
#include "source/files/file_ledger.h"

// Files as splits and pins name them. Heavy, like base/json.h.
namespace lakefeed {

// A file's name need not be UTF-8.
inline std::string SpellKey(std::string_view key) { return PercentEncode(key, "/.-_= "); }

inline void to_json(Json& json, const ObjectInfo& object) {
  json = {SpellKey(object.key), object.size, object.modified_ms, object.version, object.birth};
}

inline void from_json(const Json& json, ObjectInfo& object) {
  object = {PercentDecode(json.at(0).get<std::string>()), json.at(1), json.at(2), json.at(3), json.at(4)};
}

inline void to_json(Json& json, const FileEntry& entry) {
  json = {entry.size,         entry.modified_ms, entry.version,     entry.birth, entry.status,
          entry.parser_state, entry.offset,      entry.fingerprint, entry.lines, entry.rows};
}

inline void from_json(const Json& json, FileEntry& entry) {
  entry = {json.at(0), json.at(1), json.at(2), json.at(3), json.at(4),
           json.at(5), json.at(6), json.at(7), json.at(8), json.at(9)};
}

}  // namespace lakefeed
