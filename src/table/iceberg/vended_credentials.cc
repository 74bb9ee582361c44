#include "table/iceberg/vended_credentials.h"

#include "base/log.h"
#include "base/text.h"

namespace lakefeed::iceberg {
namespace {

// For credentials that do not say when they expire.
constexpr int64_t kAssumedLifeMs = 15 * kMinuteMs;

std::string Setting(const Json& settings, const char* key) {
  const Json& value = Member(settings, key);
  return value.is_string() || value.is_null() ? MemberOr<std::string>(settings, key, "") : DumpJson(value);
}

std::string AsS3(std::string prefix) {
  return prefix.starts_with("s3a:") || prefix.starts_with("s3n:") ? prefix.erase(2, 1) : prefix;
}

}  // namespace

void VendedCredentials::Note(const Json& answer, const Json& catalog_settings) {
  const std::scoped_lock lock(mutex_);
  catalog_settings_ = catalog_settings;
  const int64_t now_ms = runtime_.clock->NowMs();
  const auto note = [&](const std::string& prefix, Json settings, const Json& own) {
    if (own.is_object()) settings.update(own);
    const int64_t expires_ms =
        ParseInteger(Setting(settings, "s3.session-token-expires-at-ms")).value_or(now_ms + kAssumedLifeMs);
    grants_[prefix] = {std::move(settings), now_ms + std::max((expires_ms - now_ms) / 4 * 3, kSecondMs)};
  };
  note("", catalog_settings, Member(answer, "config"));
  for (const Json& grant : Member(answer, "storage-credentials"))
    note(AsS3(Setting(grant, "prefix")), grants_[""].settings, Member(grant, "config"));
}

std::string VendedCredentials::ApplyTo(const Location& place, StorageOptions& options) {
  const std::scoped_lock lock(mutex_);
  if (place.scheme() != "s3" || grants_.empty()) return "";
  std::string prefix;
  for (const auto& [each, grant] : grants_) {
    if ((place.ToString() + "/").starts_with(each) && each.size() > prefix.size()) prefix = each;
  }
  const Json& settings = grants_[prefix].settings;
  const auto fill = [&](std::string& option, const char* key, const char* variable) {
    if (option.empty() && (variable == nullptr || std::getenv(variable) == nullptr)) option = Setting(settings, key);
  };
  fill(options.endpoint, "s3.endpoint", "AWS_ENDPOINT_URL");
  fill(options.region, "s3.region", nullptr);
  fill(options.region, "client.region", nullptr);
  if (const std::string style = Setting(settings, "s3.path-style-access"); !options.path_style && !style.empty())
    options.path_style = EqualsIgnoringCase(style, "true");
  if (options.names_credentials() || Setting(settings, "s3.access-key-id").empty()) return "own";
  options.lent_credentials = [this, prefix] { return Fresh(prefix); };
  return "lent for " + prefix;
}

AwsCredentials VendedCredentials::Fresh(const std::string& prefix) {
  const std::scoped_lock lock(mutex_);
  if (runtime_.clock->NowMs() >= grants_[prefix].renew_at_ms) {
    // This runs inside the AWS SDK, which no exception may cross. The store reports it if the old ones fail.
    try {
      Note(reload_(), Json(catalog_settings_));
    } catch (const std::exception& error) {
      WarnOnce(fmt::format("could not renew the catalog's storage credentials: {}", error.what()));
    }
    grants_[prefix].renew_at_ms = std::max(grants_[prefix].renew_at_ms, runtime_.clock->NowMs() + kSecondMs);
  }
  const Json& settings = grants_[prefix].settings;
  return {Setting(settings, "s3.access-key-id"), Setting(settings, "s3.secret-access-key"),
          Setting(settings, "s3.session-token")};
}

}  // namespace lakefeed::iceberg
