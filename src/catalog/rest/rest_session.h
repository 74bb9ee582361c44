#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "base/json.h"
#include "catalog/catalog_config.h"
#include "net/http.h"
#include "storage/runtime.h"

namespace lakefeed {

// Requests to a REST catalog, with its configuration and authentication. Thread-safe.
class RestSession {
 public:
  struct Request {
    std::string path;  // after /v1/ and the prefix
    Json body = {};    // null for a GET
    std::string etag = {};
    bool is_for_table = false;
    const char* method = nullptr;  // in place of POST or GET
    // A member that the body of a 200 must have. Without it, the reply counts as none.
    const char* proof = nullptr;
  };

  // Asks the server for its configuration. `storage` gives the AWS credentials, if requests are signed.
  RestSession(CatalogConfig config, const StorageOptions& storage, const Runtime& runtime);

  // A namespace such as "a.b", as it stands in a path.
  std::string EncodeNamespace(std::string_view dotted) const;
  // What the server's configuration says, as an object of strings.
  const Json& settings() const { return settings_; }
  // Whether the server has an endpoint such as "POST /v1/{prefix}/tables/rename", or does not say.
  bool MayOffer(std::string_view endpoint) const;
  // A table may come with a token of its own.
  void SetTableToken(std::string token);

  // Sends once, and again only if the token was refused. Throws kConfig if it still is.
  HttpResponse Send(const Request& request);
  // For requests that may arrive twice: repeats while there is no answer, and then throws kUnavailable.
  HttpResponse Persist(const Request& request, std::string_view action);

  static bool IsTransient(const HttpResponse& response);
  // The server's own words, less any secret of ours.
  std::string Describe(const HttpResponse& response) const;
  [[noreturn]] void Fail(std::string_view action, const HttpResponse& response) const;

 private:
  HttpResponse SendWith(const Request& request, const std::string& token);
  void RenewToken();

  CatalogConfig config_;
  const Runtime& runtime_;
  CredentialSource aws_credentials_;
  Json settings_ = Json::object();
  Json endpoints_;
  std::string base_url_;

  mutable std::recursive_mutex mutex_;
  std::shared_ptr<HttpClient> http_;
  std::string token_;
  int64_t renew_at_ms_ = 0;
  std::string table_token_;
};

}  // namespace lakefeed
