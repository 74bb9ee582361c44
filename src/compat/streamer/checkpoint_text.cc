#include "compat/streamer/checkpoint_text.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace lakefeed::compat {
namespace {

constexpr size_t kFingerprintDigits = 6;

bool IsNumber(std::string_view text) { return !text.empty() && std::ranges::all_of(text, IsDigit); }

std::optional<int64_t> IndexOf(std::string_view entry) {
  const std::string_view index = entry.substr(0, entry.find('='));
  return entry.contains('=') && IsNumber(index) ? ParseInteger(index) : std::nullopt;
}

}  // namespace

std::string Fingerprint(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(path.data()), path.size(), digest);
  return fmt::format("{:02x}{:02x}{:02x}", digest[0], digest[1], digest[2]);
}

CheckpointText CheckpointText::Parse(std::string_view text) {
  CheckpointText parsed;
  if (IsNumber(Trim(text))) return {{{0, {"", std::string(Trim(text))}}}};
  if (text.empty()) return parsed;
  for (const std::string_view piece : SplitText(text, ',')) {
    const std::string_view entry = Trim(piece);
    const auto index = IndexOf(entry);
    const std::vector<std::string_view> parts = SplitText(entry.substr(entry.find('=') + 1), ':');
    const bool is_sound = parts.size() == 2 && parts[0].size() >= kFingerprintDigits && IsNumber(parts[1]) &&
                          std::ranges::all_of(parts[0], [](char c) { return HexDigit(c) >= 0; });
    if (index && is_sound && !parsed.entries.contains(*index)) {
      parsed.entries[*index] = {FoldCase(parts[0].substr(0, kFingerprintDigits)), std::string(parts[1])};
    } else {
      parsed.malformed.emplace_back(entry);
    }
  }
  // Of two entries for one index, neither can be trusted.
  for (const std::string& entry : parsed.malformed) parsed.entries.erase(IndexOf(entry).value_or(-1));
  return parsed;
}

std::string CheckpointText::ToString() const {
  std::vector<std::string> parts;
  parts.reserve(entries.size());
  for (const auto& [index, entry] : entries)
    parts.push_back(fmt::format("{}={}:{}", index, entry.fingerprint, entry.value));
  return Join(parts, ",");
}

bool CheckpointText::MayHaveLost(int64_t index) const {
  return !entries.contains(index) && std::ranges::any_of(malformed, [&](const std::string& entry) {
    return IndexOf(entry).value_or(index) == index;
  });
}

}  // namespace lakefeed::compat
