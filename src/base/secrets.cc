#include "base/secrets.h"

#include <re2/re2.h>

#include <algorithm>
#include <mutex>
#include <ranges>
#include <vector>

#include "base/text.h"

namespace lakefeed {
namespace {

constexpr size_t kSecretBytesMin = 4;
// A shorter value, such as "prod", is hidden only where it stands as a whole word.
constexpr size_t kUnmistakableBytes = 8;

struct Secrets {
  std::mutex mutex;
  std::vector<std::pair<std::string, std::string>> shown_for;  // the longest values first
};

Secrets& Registered() {
  static Secrets& secrets = *new Secrets;
  return secrets;
}

bool IsWordAt(std::string_view text, size_t at) {
  return at < text.size() && (IsLetter(text[at]) || IsDigit(text[at]));
}

std::string WithoutRegistered(std::string_view text) {
  const std::scoped_lock lock(Registered().mutex);
  if (Registered().shown_for.empty()) return std::string(text);
  std::string safe;
  for (size_t at = 0; at < text.size();) {
    const auto starts_here = [&](const std::string& value) {
      if (value.size() >= kUnmistakableBytes) return EqualsIgnoringCase(text.substr(at, value.size()), value);
      return text.substr(at).starts_with(value) && !IsWordAt(text, at - 1) && !IsWordAt(text, at + value.size());
    };
    const auto secret =
        std::ranges::find_if(Registered().shown_for, [&](const auto& each) { return starts_here(each.first); });
    const bool is_plain = secret == Registered().shown_for.end();
    is_plain ? safe += text[at] : safe += secret->second;
    at += is_plain ? 1 : secret->first.size();
  }
  return safe;
}

}  // namespace

void RegisterSecret(std::string_view value, std::string_view shown) {
  const std::scoped_lock lock(Registered().mutex);
  auto& known = Registered().shown_for;
  if (value.size() < kSecretBytesMin || std::ranges::contains(known | std::views::keys, value)) return;
  known.emplace(std::ranges::find_if(known, [&](const auto& each) { return each.first.size() < value.size(); }), value,
                shown);
}

std::string Redact(std::string_view text) {
  std::string safe = WithoutRegistered(text);
  if (!safe.contains("://")) return safe;
  static const RE2& password = *new RE2(R"((://[^\s/:@]*:)[^\s/@]+@)", RE2::Latin1);
  static const RE2& query = *new RE2(R"((https?://[^\s?'"]*\?)[^\s'"]*[^\s'":;,.)])", RE2::Latin1);
  RE2::GlobalReplace(&safe, password, R"(\1***@)");
  RE2::GlobalReplace(&safe, query, R"(\1***)");
  return safe;
}

bool HoldsRegisteredSecret(std::string_view text) { return WithoutRegistered(text) != text; }

bool IsSecretSetting(std::string_view key, std::string_view value) {
  static const RE2& ending = *new RE2(
      R"((?i)(secret|password|passwd|credentials?|(^|[._-])token|(secret|access|private|api)[._-]?key|jaas\.config)$|)"
      R"(account[._-]key|sas[._-]token|connection[._-]string|^s3\.sse\.key$)",
      RE2::Latin1);
  static const RE2& inside =
      *new RE2(R"((?i)://[^\s/:@]*:[^\s/@]+@|(^|[?&;])(password|pwd|secret|token|accountkey|sig)=[^&;])", RE2::Latin1);
  return RE2::PartialMatch(key, ending) || RE2::PartialMatch(value, inside);
}

}  // namespace lakefeed
