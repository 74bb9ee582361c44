#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "base/json_fwd.h"

namespace lakefeed {

// The kinds of value that a JSON member can be required to have. kId and kCounter are integers from -1 up to somewhat
// below the limits of 32 and 64 bits; kLong is any integer.
enum class JsonForm : uint8_t { kText, kFlag, kId, kCounter, kLong, kList, kObject };

// What RequireForms expects of one member. A member that is not required may be absent or null.
struct ExpectedMember {
  const char* key;
  JsonForm form;
  bool is_required = false;
};

// Throws DamagedFile unless `object` is a JSON object whose members have these forms; `what` names it in the message. A
// table's metadata is checked once, so that the code which reads it later can rely on the types.
void RequireForms(const Json& object, std::string_view what, std::initializer_list<ExpectedMember> members);
// Throws DamagedFile if `json` is nested too deeply. Call it before any other check, because printing and copying JSON
// recurse.
void RequireShallow(const Json& json, int depth = 0);

}  // namespace lakefeed
