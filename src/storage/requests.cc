#include "storage/requests.h"

#include <curl/curl.h>

#include "base/text.h"
#include "storage/hidden_upload.h"

namespace lakefeed {

// The vendors' libraries pass on only libcurl's words.
void ThrowIfUntrusted(std::string_view action, std::string_view where, std::string_view message) {
  if (!message.contains(curl_easy_strerror(CURLE_PEER_FAILED_VERIFICATION))) return;
  throw Error(ErrorKind::kConfig,
              "cannot {} {}: the server's certificate is not trusted; name its authority's file in SSL_CERT_FILE",
              action, where);
}

void ThrowRefusal(std::string_view action, std::string_view where, const Refusal& refusal) {
  ThrowIfUntrusted(action, where, refusal.message);
  std::string_view advice = refusal.is_passing() ? "try again later" : "check the path and the storage keys";
  if (refusal.status == 401 || refusal.status == 403) advice = "check the credentials and their permissions";
  const std::string reply = refusal.status == 0 ? "no reply" : fmt::format("HTTP {} {}", refusal.status, refusal.code);
  const std::string_view first_line = std::string_view(refusal.message).substr(0, refusal.message.find('\n'));
  throw Error(refusal.is_passing() ? ErrorKind::kUnavailable : ErrorKind::kConfig, "cannot {} {}: {} ({}); {}", action,
              where, Trim(reply), Trim(first_line), advice);
}

bool ShowsObject(const ListOptions& options, std::string_view key) {
  return key > options.start_after && !key.ends_with('/') && !UploadHolding(key);
}

bool ShowsFolder(std::string_view folder) { return !UploadHolding(folder); }

std::string Variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* const value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

}  // namespace lakefeed
