// Writes synthetic web events as JSON lines or CSV: 15 fields, among them a struct and a list, of about
// 450 bytes a record. The same arguments give the same bytes.
//
// Usage: generate_events json|csv FIRST_ID COUNT > FILE

#include <fmt/format.h>

#include <cstdio>
#include <iterator>
#include <span>
#include <string>

#include "base/calendar.h"
#include "base/units.h"

namespace {

using Words = std::span<const char* const>;

constexpr const char* kTypes[] = {"page_view",   "click",    "scroll", "search",
                                  "add_to_cart", "purchase", "login",  "logout"};
constexpr const char* kCountries[] = {"US", "DE", "GB", "FR", "IN", "BR", "JP", "CA", "AU", "NL", "ES", "MX"};
constexpr const char* kCities[] = {"Springfield", "Berlin", "London", "Paris",  "Mumbai",    "São Paulo",
                                   "Tokyo",       "Ottawa", "Sydney", "Málaga", "Amsterdam", "Monterrey"};
constexpr const char* kSections[] = {"shoes",   "books", "garden", "kitchen", "audio",
                                     "outdoor", "toys",  "office", "sale"};
constexpr const char* kTags[] = {"mobile", "desktop", "returning", "new", "campaign", "organic", "beta", "member"};
constexpr const char* kReferrers[] = {"https://search.example/", "https://news.example/today", "https://mail.example/"};
constexpr const char* kAgents[] = {"Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/131.0.0.0",
                                   "Mozilla/5.0 (Macintosh; Intel Mac OS X 14_7) Safari/605.1.15",
                                   "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Firefox/133.0",
                                   "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1) Mobile/15E148",
                                   "Mozilla/5.0 (Linux; Android 15; Pixel 9) Chrome/131.0.0.0"};
constexpr int kStatuses[] = {200, 200, 200, 200, 200, 200, 302, 304, 404, 500};
constexpr int64_t kStartUs = 1'767'225'600 * lakefeed::kSecondUs;  // 2026-01-01

// SplitMix64, seeded for each event so that any range of ids can be made alone.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed * 0xD1342543DE82EF95) {}

  uint64_t Next() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }
  int64_t Below(uint64_t bound) { return static_cast<int64_t>(Next() % bound); }
  const char* Pick(Words words) { return words[Below(words.size())]; }

 private:
  uint64_t state_;
};

void AppendEvent(std::string& out, int64_t id, bool csv) {
  Dice dice(id);
  const std::string ts = lakefeed::FormatInstantMs(kStartUs / 1000 + id * 37 + dice.Below(30));
  const int64_t user = dice.Below(1'000'000);
  const uint64_t session = dice.Next();
  const char* const type = dice.Pick(kTypes);
  const char* const section = dice.Pick(kSections);
  const int64_t item = dice.Below(100'000);
  const char* const referrer = dice.Below(3) == 0 ? nullptr : dice.Pick(kReferrers);
  const char* const agent = dice.Pick(kAgents);
  const uint64_t ip = dice.Next();
  const int status = kStatuses[dice.Below(std::size(kStatuses))];
  const int64_t duration = dice.Below(5000);
  const double amount = static_cast<double>(dice.Below(50'000)) / 100;
  const bool is_bot = dice.Below(20) == 0;
  const int64_t place = dice.Below(std::size(kCities));
  const double lat = static_cast<double>(dice.Below(1'800'000) - 900'000) / 10'000;
  const double lon = static_cast<double>(dice.Below(3'600'000) - 1'800'000) / 10'000;
  std::string tags;
  for (int64_t count = dice.Below(4); count > 0; --count) {
    tags += fmt::format("{0}{1}{2}{1}", tags.empty() ? "" : (csv ? " " : ","), csv ? "" : "\"", dice.Pick(kTags));
  }
  std::string referrer_text = csv ? "" : "null";
  if (referrer != nullptr) referrer_text = csv ? referrer : fmt::format("\"{}\"", referrer);
  constexpr std::string_view kJson =
      R"({{"id":{},"ts":"{}","user_id":{},"session_id":"{:016x}","event_type":"{}","url":"https://shop.example/{}/item-{}",)"
      R"("referrer":{},"user_agent":"{}","ip":"10.{}.{}.{}","status":{},"duration_ms":{},"amount":{:.2f},"is_bot":{},)"
      R"("geo":{{"country":"{}","city":"{}","lat":{:.4f},"lon":{:.4f}}},"tags":[{}]}})"
      "\n";
  constexpr std::string_view kCsv =
      "{},{},{},s{:016x},{},https://shop.example/{}/"
      "item-{},{},\"{}\",10.{}.{}.{},{},{},{:.2f},{},{},{},{:.4f},{:.4f},{}\n";
  fmt::format_to(std::back_inserter(out), fmt::runtime(csv ? kCsv : kJson), id, ts, user, session, type, section, item,
                 referrer_text, agent, ip & 0xFF, ip >> 8 & 0xFF, ip >> 16 & 0xFF, status, duration, amount, is_bot,
                 kCountries[place], kCities[place], lat, lon, tags);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view format = argc == 4 ? argv[1] : "";
  const auto first = argc == 4 ? lakefeed::ParseInteger(argv[2]) : std::nullopt;
  const auto count = argc == 4 ? lakefeed::ParseInteger(argv[3]) : std::nullopt;
  if (!first || !count || (format != "json" && format != "csv")) {
    std::fputs("usage: generate_events json|csv FIRST_ID COUNT > FILE\n", stderr);
    return 2;
  }
  std::string out;
  if (format == "csv")
    out =
        "id,ts,user_id,session_id,event_type,url,referrer,user_agent,ip,status,duration_ms,amount,is_bot,country,city,"
        "lat,lon,tags\n";
  for (int64_t id = *first; id < *first + *count; ++id) {
    AppendEvent(out, id, format == "csv");
    if (out.size() < 1'000'000 && id + 1 < *first + *count) continue;
    if (std::fwrite(out.data(), 1, out.size(), stdout) != out.size()) return 1;
    out.clear();
  }
  return std::fflush(stdout) == 0 ? 0 : 1;
}
