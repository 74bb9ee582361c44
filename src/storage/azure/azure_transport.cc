#include "storage/azure/azure_transport.h"

#include <azure/core/http/transport.hpp>

#include "base/text.h"
#include "net/requests.h"

namespace lakefeed::azure {
namespace {

namespace http = Azure::Core::Http;
using Azure::Core::Context;

class Transport final : public http::HttpTransport {
 public:
  explicit Transport(const Runtime& runtime) : http_(runtime, runtime.open_http_client) {}

  std::unique_ptr<http::RawResponse> Send(http::Request& request, const Context& context) override {
    const std::string method = request.GetMethod().ToString();
    const auto headers = request.GetHeaders();
    HttpRequest sent{.url = request.GetUrl().GetAbsoluteUrl(),
                     .timeout_ms = headers.contains("x-ms-copy-source") ? 5 * kMinuteMs : 30 * kSecondMs,
                     .method = method.c_str(),
                     .is_verbatim = true};
    // What is signed must be what is sent, so libcurl may neither add a type nor drop an empty header.
    if (!headers.contains("content-type")) sent.headers.emplace_back("Content-Type:");
    for (const auto& [name, value] : headers)
      sent.headers.push_back(value.empty() ? name + ";" : fmt::format("{}: {}", name, value));
    if (method == "PUT") {
      std::string& body = sent.body.emplace(request.GetBodyStream()->Length(), '\0');
      request.GetBodyStream()->ReadToCount(reinterpret_cast<uint8_t*>(body.data()), body.size(), context);
    }
    HttpResponse reply = http_.Send(sent);
    if (reply.status == 0) throw http::TransportException(reply.body);
    if (!IsAzures(sent, reply)) throw http::TransportException(kUnprovenReply);
    auto response = std::make_unique<http::RawResponse>(1, 1, static_cast<http::HttpStatusCode>(reply.status), "");
    for (const auto& [name, value] : reply.headers) response->SetHeader(name, value);
    response->SetBodyStream(std::make_unique<Body>(std::move(reply.body)));
    return response;
  }

 private:
  class Body final : public Azure::Core::IO::BodyStream {
   public:
    explicit Body(std::string bytes) : bytes_(std::move(bytes)) {}
    int64_t Length() const override { return std::ssize(bytes_); }

   private:
    size_t OnRead(uint8_t* out, size_t count, const Context& /*context*/) override {
      count = bytes_.copy(reinterpret_cast<char*>(out), count, offset_);
      offset_ += count;
      return count;
    }

    std::string bytes_;
    size_t offset_ = 0;
  };

  // The library would take a gateway's 200 for an empty listing or a blob's bytes, and its 404 for a missing blob.
  static bool IsAzures(const HttpRequest& request, const HttpResponse& reply) {
    if (reply.status >= 300 && reply.status != 404) return true;
    if (reply.Header("x-ms-request-id").empty()) return false;
    if (reply.status != 200 || request.method != std::string_view("GET")) return true;
    if (request.url.contains("comp=blocklist"))
      return reply.body.contains("</BlockList>") || reply.body.contains("<BlockList/>") ||
             reply.body.contains("<BlockList />");
    return !request.url.contains("comp=list") || Trim(reply.body).ends_with("</EnumerationResults>");
  }

  HttpPool http_;
};

}  // namespace

std::shared_ptr<http::HttpTransport> NewTransport(const Runtime& runtime) {
  return std::make_shared<Transport>(runtime);
}

}  // namespace lakefeed::azure
