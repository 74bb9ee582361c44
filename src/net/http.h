#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/work_context.h"
#include "net/credentials.h"

namespace lakefeed {

struct HttpRequest {
  struct Signature {
    std::string service;
    std::string region;
    AwsCredentials credentials;
  };

  std::string url;
  std::optional<std::string> body;   // a POST if there is one, else a GET
  std::vector<std::string> headers;  // "Name: value"
  std::optional<Signature> sigv4;
  int64_t timeout_ms = 0;        // without a byte moving
  const char* method = nullptr;  // in place of POST or GET
  bool is_verbatim = false;      // the path is sent, and the reply given, with nothing tidied or inflated
};

struct HttpResponse {
  int status = 0;    // 0 if there was no whole reply, although the server may have acted
  std::string body;  // or what went wrong
  std::string etag;
  std::vector<std::pair<std::string, std::string>> headers = {};

  // Empty if there is none.
  std::string_view Header(std::string_view name) const;
};

// Keeps connections open between requests, and follows no redirect. One thread at a time.
class HttpClient {
 public:
  virtual ~HttpClient() = default;

  // Sends once. Throws Stopped, and kConfig where trying again cannot help.
  virtual HttpResponse Send(const HttpRequest& request) = 0;
};

// A client that uses libcurl. `context` must outlive it.
std::shared_ptr<HttpClient> OpenHttpClient(const WorkContext& context);
// OpenHttpClient, or a test's replacement for it.
using HttpClientFactory = std::function<std::shared_ptr<HttpClient>(const WorkContext&)>;

// Sends each request on a client that is idle, or on a new one. Thread-safe.
class HttpPool {
 public:
  HttpPool(const WorkContext& context, HttpClientFactory open) : context_(context), open_(std::move(open)) {}

  // As HttpClient::Send.
  HttpResponse Send(const HttpRequest& request);

 private:
  const WorkContext& context_;
  const HttpClientFactory open_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<HttpClient>> idle_;
};

}  // namespace lakefeed
