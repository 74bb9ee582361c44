#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "net/http.h"
#include "net/requests.h"
#include "storage/object_store.h"
#include "storage/runtime.h"

namespace lakefeed {

// The requests of Google Cloud Storage's JSON API for which Google's library cannot tell a true reply from an empty or
// a foreign one. Each is retried. Thread-safe.
class GcsJsonApi {
 public:
  struct Listing {
    std::string prefix;
    std::string start;  // the first name, if not empty
    std::string glob;
    bool is_by_folder = false;
    std::string page_token = {};
  };

  // Keys and folders are whole names in the bucket.
  struct Page {
    std::vector<ObjectInfo> objects;
    std::vector<std::string> folders;
    std::string next_token;  // empty after the last page
  };

  // `headers` gives those that name the caller, anew for each request.
  GcsJsonApi(const std::string& bucket, const std::string& endpoint, std::string payer,
             std::function<std::vector<std::string>()> headers, const Runtime& runtime);

  Answer<Page> List(const Listing& listing);
  // `is_gone` is asked where the reply does not show it.
  Answer<void> Delete(const std::string& name, std::optional<int64_t> generation, const std::function<bool()>& is_gone);

 private:
  Answer<HttpResponse> Send(const char* method, std::string path);

  const std::string objects_url_;
  const std::string payer_;  // a project, or empty
  const std::function<std::vector<std::string>()> headers_;
  const Runtime& runtime_;
  HttpPool http_;
};

}  // namespace lakefeed
