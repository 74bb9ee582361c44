#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lakefeed {

struct AwsCredentials {
  std::string key_id;
  std::string secret;
  std::string session_token;
};

// Asked before each request, from any thread, so that it can renew them.
using CredentialSource = std::function<AwsCredentials()>;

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
  std::optional<bool> path_style;     // by default, true with an endpoint
  CredentialSource lent_credentials;  // by a catalog; these come before any others

  bool names_credentials() const { return anonymous || !profile.empty() || !role_arn.empty(); }
  // Whether requests made with either reach the same server as the same caller.
  bool GivesSameAccessAs(const StorageOptions& other) const;

  static const std::vector<std::string_view>& Keys();
  // Throws kConfig for an unknown key or a wrong value.
  void Set(std::string_view key, std::string_view value);
};

}  // namespace lakefeed
