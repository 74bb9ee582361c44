#include "storage/gcs/gcs_xml_parts.h"

#include "base/checksum.h"
#include "base/text.h"

namespace lakefeed {
namespace {

std::string TextOf(std::string_view xml, std::string_view element) {
  const size_t open = xml.find(fmt::format("<{}>", element));
  if (open == std::string_view::npos) return "";
  xml.remove_prefix(open + element.size() + 2);
  return std::string(xml.substr(0, xml.find('<')));
}

bool IsGone(const RequestFailure& failure) { return failure.code == "NoSuchUpload" || failure.code == "InvalidPart"; }

// Whether the reply holds what its request gives: an upload's id, a part's tag, or the object's.
bool Proves(const HttpResponse& response, std::string_view query) {
  if (query == "uploads") return response.body.contains("</UploadId>");
  return query.starts_with("partNumber=") ? !response.etag.empty() : response.body.contains("</ETag>");
}

std::string QueryOf(const OpenUpload& upload) { return "uploadId=" + PercentEncode(upload.id, "-._~"); }

}  // namespace

PartLimits GcsXmlParts::limits() const {
  return {.part_bytes_min = 5 * kMiB, .part_bytes_max = 5 * kGiB, .parts_max = 10'000};
}

std::string GcsXmlParts::Begin(std::string_view key) {
  return TextOf(Granted("write", store_.Describe(key), Send("POST", key, "uploads", "")).body, "UploadId");
}

std::string GcsXmlParts::PutPart(const OpenUpload& upload, int number, std::string_view bytes) {
  auto answer = Send("PUT", upload.key, fmt::format("partNumber={}&{}", number, QueryOf(upload)), std::string(bytes));
  if (!answer && IsGone(answer.error())) throw UploadGone(store_.Describe(upload.key));
  return Granted("write", store_.Describe(upload.key), std::move(answer)).etag;
}

void GcsXmlParts::Complete(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) {
  std::string parts;
  int number = 0;
  for (const std::string& tag : tags)
    parts += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", ++number, tag);
  const auto answer = Send("POST", upload.key, QueryOf(upload),
                           fmt::format("<CompleteMultipartUpload>{}</CompleteMultipartUpload>", parts));
  if (answer) return;
  // A retry after a lost reply finds the upload gone and the object there.
  if (const auto object = store_.Stat(upload.key); object && object->size == size) return;
  if (IsGone(answer.error())) throw UploadGone(store_.Describe(upload.key));
  ThrowFailure("write", store_.Describe(upload.key), answer.error());
}

Answer<HttpResponse> GcsXmlParts::Send(const char* method, std::string_view key, std::string_view query,
                                       std::string body) const {
  const Location place = store_.root().Child(key);
  const std::string md5 = Base64Encode(std::string_view(Md5::Of(body)));
  HttpRequest request{
      .url = fmt::format("{}/{}/{}?{}", endpoint_, place.bucket(), PercentEncode(place.path(), "/-._~"), query),
      .body = std::move(body),
      .timeout_ms = kMinuteMs,
      .method = method};
  const auto client = runtime_.open_http_client(runtime_);
  return Retried(runtime_, [&]() -> Answer<HttpResponse> {
    request.headers = headers_();
    request.headers.emplace_back("Content-Type: application/octet-stream");
    request.headers.push_back("Content-MD5: " + md5);
    HttpResponse response = client->Send(request);
    if (response.status == 200 && Proves(response, query)) return response;
    if (response.status == 200 && !response.body.contains("<Error>"))
      return std::unexpected(RequestFailure{.message = kUnprovenReply});
    return std::unexpected(RequestFailure{response.status == 200 ? 500 : response.status, TextOf(response.body, "Code"),
                                          response.status == 0 ? response.body : TextOf(response.body, "Message")});
  });
}

}  // namespace lakefeed
