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

// Sends those requests of Google Cloud Storage's JSON API for which Google's library cannot tell a true reply from an
// empty one, or from another server's. Each request is retried. Thread-safe.
class GcsJsonApi {
 public:
  // The parameters of a request for one page of a listing.
  struct Listing {
    std::string prefix;
    std::string start;  // if not empty, names that sort before this one are left out
    std::string glob;
    bool is_by_folder = false;  // lists subfolders instead of the objects in them
    std::string page_token = {};
  };

  // One page of a listing. Its keys and folders are full names in the bucket.
  struct Page {
    std::vector<ObjectInfo> objects;
    std::vector<std::string> folders;
    std::string next_token;  // empty after the last page
  };

  // `headers` is called before each request, and returns the headers that authenticate it. `payer` is the project to
  // bill, or empty. `runtime` must outlive this object.
  GcsJsonApi(const std::string& bucket, const std::string& endpoint, std::string payer,
             std::function<std::vector<std::string>()> headers, const Runtime& runtime);

  Answer<Page> List(const Listing& listing);
  // Deletes an object; with `generation`, only if it still has that one. If a reply claims success without proving it,
  // `is_gone` is called to check.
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
