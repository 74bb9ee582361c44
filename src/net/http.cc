#include "net/http.h"

#include <curl/curl.h>

#include <algorithm>

#include "base/text.h"
#include "base/version.h"
#include "net/requests.h"

namespace lakefeed {
namespace {

struct Transfer {
  const WorkContext& context;
  int64_t timeout_ms;
  std::string body = {};
  int64_t moved_bytes = 0;
  int64_t moved_ms = SteadyMs();
};

size_t OnBytes(char* bytes, size_t /*one*/, size_t count, void* transfer) {
  static_cast<Transfer*>(transfer)->body.append(bytes, count);
  return count;
}

int OnProgress(void* data, curl_off_t /*to_get*/, curl_off_t got, curl_off_t /*to_send*/, curl_off_t sent) {
  Transfer& transfer = *static_cast<Transfer*>(data);
  if (std::exchange(transfer.moved_bytes, got + sent) != got + sent) transfer.moved_ms = SteadyMs();
  // After a stop is requested, a request in flight gets a moment to finish, lest every stop leave a commit in doubt.
  const int64_t patience_ms = transfer.context.stop_requested() ? 5 * kSecondMs : INT64_MAX;
  return SteadyMs() - transfer.moved_ms > std::min(transfer.timeout_ms, patience_ms) ? 1 : 0;
}

CURL* NewHandle() {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* const curl = kStarted == CURLE_OK ? curl_easy_init() : nullptr;
  Require(curl != nullptr, "libcurl starts");
  return curl;
}

class CurlClient final : public HttpClient {
 public:
  explicit CurlClient(const WorkContext& context) : context_(context), curl_(NewHandle(), curl_easy_cleanup) {}
  HttpResponse Send(const HttpRequest& request) override;

 private:
  const WorkContext& context_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_;
};

HttpResponse CurlClient::Send(const HttpRequest& request) {
  CURL* const curl = curl_.get();
  curl_easy_reset(curl);
  std::vector<std::string> lines = request.headers;
  lines.emplace_back("Expect:");
  if (const auto& sigv4 = request.sigv4) {
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:{}", sigv4->region, sigv4->service).c_str());
    curl_easy_setopt(curl, CURLOPT_USERNAME, sigv4->credentials.key_id.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, sigv4->credentials.secret.c_str());
    if (!sigv4->credentials.session_token.empty())
      lines.push_back("X-Amz-Security-Token: " + sigv4->credentials.session_token);
  }
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const std::string& line : lines) {
    if (line.find_first_of("\r\n") != std::string::npos)
      throw Error(ErrorKind::kConfig, "the value for the header {} holds a line break", line.substr(0, line.find(':')));
    headers.reset(curl_slist_append(headers.release(), line.c_str()));
  }
  if (request.body) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body->size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body->c_str());
  }
  if (request.method != nullptr) {
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method);
    if (request.method == std::string_view("HEAD")) curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  }
  Transfer transfer{.context = context_, .timeout_ms = request.timeout_ms};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("lakefeed/{}", kVersion).c_str());
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, request.is_verbatim ? 1L : 0L);
  if (!request.is_verbatim) curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBytes);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, long{std::max(kRequestDeadlineMs, request.timeout_ms)});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 0L);  // OnProgress detects a stalled transfer instead
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnProgress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);

  const CURLcode code = curl_easy_perform(curl);
  if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL)
    throw Error(ErrorKind::kConfig, "a server's address is not an http:// or https:// URL");
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw Error(ErrorKind::kConfig, "the certificate of {} is not trusted; name its authority's file in SSL_CERT_FILE",
                request.url.substr(0, request.url.find('?')));
  }
  if (code != CURLE_OK) {
    context_.ThrowIfStopped();
    return {.body = code == CURLE_ABORTED_BY_CALLBACK ? "no reply in time" : curl_easy_strerror(code)};
  }
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_header* etag = nullptr;
  const bool has_etag = curl_easy_header(curl, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK;
  HttpResponse response{static_cast<int>(status), std::move(transfer.body), has_etag ? etag->value : ""};
  for (curl_header* header = nullptr; (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;)
    response.headers.emplace_back(header->name, header->value);
  return response;
}

}  // namespace

std::shared_ptr<HttpClient> OpenHttpClient(const WorkContext& context) { return std::make_shared<CurlClient>(context); }

std::string_view HttpResponse::Header(std::string_view name) const {
  for (const auto& [each, value] : headers) {
    if (EqualsIgnoringCase(each, name)) return value;
  }
  return {};
}

HttpResponse HttpPool::Send(const HttpRequest& request) {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.push_back(open_(context_));
  std::shared_ptr<HttpClient> client = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  HttpResponse response = client->Send(request);
  lock.lock();
  idle_.push_back(std::move(client));
  return response;
}

}  // namespace lakefeed
