#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "base/json_fwd.h"

namespace lakefeed {

enum class JsonForm : uint8_t { kText, kFlag, kId, kCounter, kLong, kList, kObject };

struct ExpectedMember {
  const char* key;
  JsonForm form;
  bool is_required = false;
};

// For a table's metadata, so that code which reads it later meets no surprise. Both throw DamagedFile.
void RequireForms(const Json& object, std::string_view what, std::initializer_list<ExpectedMember> members);
// It must come first, since printing and copying JSON recurse.
void RequireShallow(const Json& json, int depth = 0);

}  // namespace lakefeed
