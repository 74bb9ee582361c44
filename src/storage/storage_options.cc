#include "storage/storage_options.h"

#include <tuple>

#include "base/error.h"
#include "base/text.h"

namespace lakefeed {
namespace {

bool ParseFlag(std::string_view key, std::string_view value) {
  const std::string word = FoldCase(value);
  if (word != "true" && word != "false") throw Error(ErrorKind::kConfig, "storage key '{}' takes true or false", key);
  return word == "true";
}

}  // namespace

bool StorageOptions::GivesSameAccessAs(const StorageOptions& other) const {
  const auto access = [](const StorageOptions& o) {
    return std::tie(o.endpoint, o.profile, o.role_arn, o.external_id, o.anonymous, o.requester_pays);
  };
  return this == &other || (access(*this) == access(other) && !lent_credentials && !other.lent_credentials);
}

const std::vector<std::string_view>& StorageOptions::Keys() {
  static const std::vector<std::string_view> kKeys = {"endpoint",    "region",    "profile",    "role_arn",
                                                      "external_id", "anonymous", "path_style", "requester_pays",
                                                      "sse",         "kms_key_id"};
  return kKeys;
}

void StorageOptions::Set(std::string_view key, std::string_view value) {
  if (key == "endpoint") {
    if (value.contains('@')) {
      throw Error(ErrorKind::kConfig,
                  "the endpoint holds credentials; put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    }
    endpoint = value;
  } else if (key == "region") {
    region = value;
  } else if (key == "profile") {
    profile = value;
  } else if (key == "role_arn") {
    role_arn = value;
  } else if (key == "external_id") {
    external_id = value;
  } else if (key == "anonymous") {
    anonymous = ParseFlag(key, value);
  } else if (key == "path_style") {
    path_style = ParseFlag(key, value);
  } else if (key == "requester_pays") {
    requester_pays = ParseFlag(key, value);
  } else if (key == "sse") {
    sse = FoldCase(value) == "aes256" ? "AES256" : FoldCase(value);
    if (sse != "AES256" && sse != "aws:kms" && sse != "aws:kms:dsse") {
      throw Error(ErrorKind::kConfig, "storage key 'sse' takes AES256, aws:kms or aws:kms:dsse");
    }
  } else if (key == "kms_key_id") {
    kms_key_id = value;
  } else {
    throw Error(ErrorKind::kConfig, "unknown storage key '{}'; did you mean '{}'?", key, Nearest(key, Keys()));
  }
}

}  // namespace lakefeed
