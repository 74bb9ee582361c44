#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lakefeed {

// The `storage:` keys. What is left empty comes from the vendor's usual variables and files.
struct StorageOptions {
  std::string endpoint;
  std::string region;
  std::string profile;
  std::string role_arn;
  std::string external_id;
  std::string sse;
  std::string kms_key_id;
  bool anonymous = false;
  bool requester_pays = false;
  std::optional<bool> path_style;  // by default, true with an endpoint

  static const std::vector<std::string_view>& Keys();
  // Throws kConfig for an unknown key or a wrong value.
  void Set(std::string_view key, std::string_view value);
};

}  // namespace lakefeed
