#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/credentials.h"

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
  std::string customer_key;  // for SSE-C, in base64; only a catalog gives one
  std::string credentials_file;
  std::string user_project;
  std::string account;
  std::string account_key;
  std::string sas_token;
  std::string connection_string;
  bool anonymous = false;
  bool requester_pays = false;
  std::optional<bool> path_style;     // by default, true with an endpoint
  CredentialSource lent_credentials;  // by a catalog; these come before any others

  bool names_credentials() const {
    return anonymous || !profile.empty() || !role_arn.empty() || !credentials_file.empty() || !account_key.empty() ||
           !sas_token.empty() || !connection_string.empty();
  }
  // Whether requests made with either reach the same server as the same caller.
  bool GivesSameAccessAs(const StorageOptions& other) const;

  static const std::vector<std::string_view>& Keys();
  // The variable to name in place of a value that must not be shown. Empty for other keys.
  static std::string_view VariableOfSecret(std::string_view key);
  // Throws kConfig for an unknown key or a wrong value.
  void Set(std::string_view key, std::string_view value);
};

}  // namespace lakefeed
