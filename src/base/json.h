#pragma once

// Helpers for the JSON of metadata. This header is slow to compile, so other headers include json_fwd.h instead.

#include <nlohmann/json.hpp>
#include <string>

#include "base/json_fwd.h"

namespace lakefeed {

// The member `key`, or null if there is none or `object` is not an object.
inline const Json& Member(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

// The member `key`, or `fallback` if it is absent or null.
template <typename T>
T MemberOr(const Json& object, std::string_view key, T fallback) {
  const Json& member = Member(object, key);
  return member.is_null() ? std::move(fallback) : member.get<T>();
}

// Writes `value` as JSON on one line. Bytes that are not UTF-8, as file names may hold, become U+FFFD.
std::string DumpJson(const Json& value);

// Parses JSON text, and throws Json::exception if it is not that. With this and DumpJson, the library's parser and
// writer are compiled only once.
Json ParseJson(std::string_view text);
// Parses JSON text. If it is not that, gives a value that is of no type and has no members.
Json TryParseJson(std::string_view text);

}  // namespace lakefeed
