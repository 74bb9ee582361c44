#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace lakefeed {

// A stored form of JSON: one line with `version`, an XXH3 `checksum` of the body, and the body under its own key.
struct SealedJson {
  std::string_view body_key;
  int version;  // that is written, and the newest that is read

  std::string Seal(const Json& body) const;
  // Gives the body. Throws DamagedFile, or for a newer version kConfig, whose message starts with `what`.
  Json Unseal(std::string_view bytes, std::string_view what) const;
};

}  // namespace lakefeed
