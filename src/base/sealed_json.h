#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace lakefeed {

// A stored form of JSON: one line with `version`, an XXH3 `checksum` of the body, and the body under its own key.
struct SealedJson {
  std::string_view body_key;
  int version;  // the version that Seal writes, and the newest that Unseal reads

  // Returns the line to store for `body`, whose numbers must all be integers.
  std::string Seal(const Json& body) const;
  // Checks stored bytes and returns their body. Throws DamagedFile if they are damaged. Throws kConfig, with a message
  // that starts with `what`, if they have a newer version.
  Json Unseal(std::string_view bytes, std::string_view what) const;
};

}  // namespace lakefeed
