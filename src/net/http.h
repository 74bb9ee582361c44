#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/work/work_context.h"
#include "net/credentials.h"

namespace lakefeed {

struct HttpRequest {
  // What AWS Signature Version 4 needs to sign a request.
  struct Signature {
    std::string service;
    std::string region;
    AwsCredentials credentials;
  };

  std::string url;
  std::optional<std::string> body;   // a POST if there is one, else a GET
  std::vector<std::string> headers;  // "Name: value"
  std::optional<Signature> sigv4;
  int64_t timeout_ms = 0;        // how long the transfer may go without a byte moving
  const char* method = nullptr;  // if set, is used in place of POST or GET
  bool is_verbatim = false;      // the path is not normalised, and the reply is not decompressed
};

struct HttpResponse {
  int status = 0;    // 0 if there was no whole reply, although the server may have acted
  std::string body;  // with status 0, what went wrong
  std::string etag;
  std::vector<std::pair<std::string, std::string>> headers = {};

  // The value of the header `name`, in any case. It is empty if the reply has no such header.
  std::string_view Header(std::string_view name) const;
};

// Keeps connections open between requests, and follows no redirect. One thread at a time.
class HttpClient {
 public:
  virtual ~HttpClient() = default;

  // Sends a request once, without retries. A failure of the network comes back as status 0. Throws Stopped if a stop
  // ended the request, and kConfig where trying again cannot help.
  virtual HttpResponse Send(const HttpRequest& request) = 0;
};

// A client that uses libcurl. `context` must outlive it.
std::shared_ptr<HttpClient> OpenHttpClient(const WorkContext& context);
// A function that makes HTTP clients: OpenHttpClient, or a test's replacement for it.
using HttpClientFactory = std::function<std::shared_ptr<HttpClient>(const WorkContext&)>;

// A pool of HTTP clients, which lets several threads send at once and reuse connections. Thread-safe.
class HttpPool {
 public:
  HttpPool(const WorkContext& context, HttpClientFactory open) : context_(context), open_(std::move(open)) {}

  // Sends a request once, on an idle client or else a new one. A failure of the network comes back as status 0. Throws
  // Stopped if a stop ended the request, and kConfig where trying again cannot help.
  HttpResponse Send(const HttpRequest& request);

 private:
  const WorkContext& context_;
  const HttpClientFactory open_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<HttpClient>> idle_;
};

}  // namespace lakefeed
