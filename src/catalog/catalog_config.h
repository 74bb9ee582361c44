#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/units.h"

namespace lakefeed {

// The `catalog:` keys.
struct CatalogConfig {
  std::string type;  // "rest" or "sql"; by default, as the uri suggests
  std::string uri;   // empty if there is no catalog
  std::string warehouse;
  std::string name;
  std::string token;
  std::string credential;
  std::string scope;
  std::string oauth2_server_uri;
  std::string sigv4_service;
  std::string sigv4_region;
  bool asks_for_credentials = true;
  int64_t timeout_ms = 30 * kSecondMs;
  std::string base_folder;  // where relative paths start
  // Takes back a table that a relocation has set aside, where others would wait for it.
  bool resumes_move = false;

  bool is_rest() const { return type.empty() ? uri.starts_with("http") : type == "rest"; }
  // The keys under `sigv4` are "sigv4.service" and "sigv4.region". Both throw kConfig.
  void Set(std::string_view key, std::string_view value);
  void Check() const;
};

}  // namespace lakefeed
