#pragma once

#include <functional>
#include <string>
#include <vector>

#include "net/http.h"
#include "net/requests.h"

namespace lakefeed {

// The multipart uploads of Cloud Storage's XML API, which Google's library does not speak.
class GcsXmlParts final : public PartUploads {
 public:
  // `headers` returns the headers that authorise a request. `store` and `runtime` must outlive this object.
  GcsXmlParts(ObjectStore& store, std::string endpoint, std::function<std::vector<std::string>()> headers,
              const Runtime& runtime)
      : store_(store), endpoint_(std::move(endpoint)), headers_(std::move(headers)), runtime_(runtime) {}

  PartLimits limits() const override;
  std::string Begin(std::string_view key) override;
  std::string PutPart(const OpenUpload& upload, int number, std::string_view bytes) override;
  void Complete(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) override;

 private:
  Answer<HttpResponse> Send(const char* method, std::string_view key, std::string_view query, std::string body) const;

  ObjectStore& store_;
  std::string endpoint_;
  std::function<std::vector<std::string>()> headers_;
  const Runtime& runtime_;
};

}  // namespace lakefeed
