#include "storage/gcs/gcs_json_api.h"

#include "base/calendar.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

namespace lakefeed {
namespace {

std::string Escape(std::string_view text) { return PercentEncode(text, "-._~"); }

// The API spells 64-bit numbers as strings.
std::optional<int64_t> NumberIn(const Json& value) {
  return ParseInteger(value.is_string() ? value.get<std::string>() : DumpJson(value));
}

std::optional<GcsJsonApi::Page> ParsePage(std::string_view text, std::string_view prefix) {
  const Json body = TryParseJson(text);
  if (Member(body, "kind") != "storage#objects") return std::nullopt;
  const auto is_name = [&](const Json& name) {
    return name.is_string() && name.get<std::string>().starts_with(prefix);
  };
  GcsJsonApi::Page page;
  for (const Json& item : Member(body, "items")) {
    const auto size = Member(item, "size").is_null() ? 0 : NumberIn(item["size"]);
    const auto generation = NumberIn(Member(item, "generation"));
    const auto created =
        Member(item, "timeCreated").is_string() ? ParseIsoTime(item["timeCreated"].get<std::string>()) : std::nullopt;
    if (!is_name(Member(item, "name")) || !size || !generation || !created) return std::nullopt;
    page.objects.push_back({item["name"], *size, FloorDiv(created->micros, 1000), std::to_string(*generation),
                            static_cast<uint64_t>(*generation)});
  }
  for (const Json& folder : Member(body, "prefixes")) {
    if (!is_name(folder)) return std::nullopt;
    page.folders.push_back(folder);
  }
  if (Member(body, "nextPageToken").is_string()) page.next_token = body["nextPageToken"];
  return page;
}

std::unexpected<RequestFailure> Unproven() { return std::unexpected(RequestFailure{.message = kUnprovenReply}); }

}  // namespace

GcsJsonApi::GcsJsonApi(const std::string& bucket, const std::string& endpoint, std::string payer,
                       std::function<std::vector<std::string>()> headers, const Runtime& runtime)
    : objects_url_(fmt::format("{}/storage/v1/b/{}/o", endpoint, Escape(bucket))),
      payer_(std::move(payer)),
      headers_(std::move(headers)),
      runtime_(runtime),
      http_(runtime, runtime.open_http_client) {}

Answer<GcsJsonApi::Page> GcsJsonApi::List(const Listing& listing) {
  std::string query =
      "?maxResults=1000&fields=" + Escape("kind,items(name,size,generation,timeCreated),prefixes,nextPageToken");
  const std::pair<const char*, std::string> parameters[] = {{"prefix", listing.prefix},
                                                            {"startOffset", listing.start},
                                                            {"matchGlob", listing.glob},
                                                            {"delimiter", listing.is_by_folder ? "/" : ""},
                                                            {"pageToken", listing.page_token}};
  for (const auto& [name, value] : parameters) {
    if (!value.empty()) query += fmt::format("&{}={}", name, Escape(value));
  }
  return Retried(runtime_, [&] {
    return Send("GET", query).and_then([&](const HttpResponse& response) -> Answer<Page> {
      if (auto page = ParsePage(response.body, listing.prefix)) return std::move(*page);
      return Unproven();
    });
  });
}

Answer<void> GcsJsonApi::Delete(const std::string& name, std::optional<int64_t> generation,
                                const std::function<bool()>& is_gone) {
  const std::string path = "/" + Escape(name) + (generation ? fmt::format("?ifGenerationMatch={}", *generation) : "");
  return Retried(runtime_, [&] {
    return Send("DELETE", path).and_then([&](const HttpResponse& response) -> Answer<void> {
      if (response.status == 204 || is_gone()) return {};
      return Unproven();
    });
  });
}

Answer<HttpResponse> GcsJsonApi::Send(const char* method, std::string path) {
  if (!payer_.empty()) path += fmt::format("{}userProject={}", path.contains('?') ? '&' : '?', Escape(payer_));
  HttpResponse response =
      http_.Send({.url = objects_url_ + path, .headers = headers_(), .timeout_ms = kMinuteMs, .method = method});
  if (response.status / 100 == 2) return response;
  if (response.status == 0) return std::unexpected(RequestFailure{.message = response.body});
  const Json body = TryParseJson(response.body);
  const Json& message = Member(Member(body, "error"), "message");
  if (response.status == 404 && !message.is_string()) return Unproven();
  return std::unexpected(
      RequestFailure{.status = response.status, .message = message.is_string() ? message.get<std::string>() : ""});
}

}  // namespace lakefeed
