#pragma once

#include <functional>
#include <string>

namespace lakefeed {

// The credentials that sign a request. For Google and Azure only the session token is set: an access token, or a SAS.
struct AwsCredentials {
  std::string key_id;
  std::string secret;
  std::string session_token;
};

// A function that returns the current credentials. It is called before each request, from any thread, so that it can
// renew them.
using CredentialSource = std::function<AwsCredentials()>;

}  // namespace lakefeed
