#include "base/text.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <simdjson.h>
#include <utf8proc.h>

#include <algorithm>
#include <numeric>

#include "base/secrets.h"

namespace lakefeed {
namespace {

// The length of the character that `text` starts with, or 0 if it is not UTF-8.
size_t DecodeUtf8(std::string_view text, int32_t& code_point) {
  const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code_point);
  return length < 0 ? 0 : length;
}

void AppendUtf8(std::string& out, int32_t code_point) {
  char bytes[4];
  out.append(bytes, EncodeUtf8(code_point, bytes));
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < b.size(); ++i) {
      const size_t best = std::min({row[i] + 1, row[i + 1] + 1, diagonal + (c == b[i] ? 0 : 1)});
      diagonal = std::exchange(row[i + 1], best);
    }
  }
  return row.back();
}

}  // namespace

std::string_view Trim(std::string_view text) {
  while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> SplitText(std::string_view text, char separator) {
  return absl::StrSplit(text, separator);
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  return absl::StrJoin(parts, separator);
}

int64_t CountLineEnds(std::string_view text) {
  // A block whose count fits a byte lets the compiler count in byte lanes.
  constexpr size_t kBlock = 224;
  int64_t count = 0;
  for (; text.size() >= kBlock; text.remove_prefix(kBlock)) {
    uint8_t in_block = 0;
    for (size_t i = 0; i < kBlock; ++i) in_block += static_cast<uint8_t>(text[i] == '\n');
    count += in_block;
  }
  return count + std::ranges::count(text, '\n');
}

std::string FoldCase(std::string_view text) {
  std::string folded;
  while (!text.empty()) {
    int32_t code_point = 0;
    const size_t length = (text.front() & 0x80) == 0 ? 0 : DecodeUtf8(text, code_point);
    if (length == 0) {
      folded += IsLetter(text.front()) ? static_cast<char>(text.front() | 0x20) : text.front();
    } else {
      AppendUtf8(folded, utf8proc_tolower(code_point));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return folded;
}

bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  // The names of a wide schema tend to start alike.
  if (!a.empty() && !b.empty() && ((a.back() | b.back()) & 0x80) == 0 && (a.back() | 0x20) != (b.back() | 0x20))
    return false;
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
    if (((a[i] | b[i]) & 0x80) != 0) return FoldCase(a) == FoldCase(b);
    if (a[i] != b[i] && !(IsLetter(a[i]) && (a[i] ^ b[i]) == 0x20)) return false;
  }
  return a.size() == b.size();
}

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text); }

size_t EncodeUtf8(uint32_t code_point, char* out) {
  return utf8proc_encode_char(static_cast<int32_t>(code_point), reinterpret_cast<uint8_t*>(out));
}

std::string_view Utf8Prefix(std::string_view text, size_t count) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (!IsUtf8Continuation(text[i]) && count-- == 0) return text.substr(0, i);
  }
  return text;
}

std::optional<std::string> Utf8UpperBound(std::string_view text, size_t count) {
  std::string_view prefix = Utf8Prefix(text, count);
  if (prefix.size() == text.size()) return std::string(text);
  while (!prefix.empty()) {
    size_t start = prefix.size() - 1;
    while (start > 0 && IsUtf8Continuation(prefix[start])) --start;
    int32_t last = 0;
    if (DecodeUtf8(prefix.substr(start), last) == 0) break;
    prefix = prefix.substr(0, start);
    if (last == 0x10FFFF) continue;
    std::string bound(prefix);
    AppendUtf8(bound, last == 0xD7FF ? 0xE000 : last + 1);
    return bound;
  }
  return std::nullopt;
}

void AppendJsonString(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    if (c == '\n') {
      out += "\\n";
    } else if (static_cast<unsigned char>(c) < 0x20) {
      out += fmt::format("\\u{:04x}", c);
    } else {
      if (c == '"' || c == '\\') out += '\\';
      out += c;
    }
  }
  out += '"';
}

std::string EscapeControls(std::string_view text) {
  const bool utf8 = IsUtf8(text);
  // U+0080 to U+009F, which terminals take for escape sequences too.
  const auto starts_c1 = [&](size_t at) {
    return at + 1 < text.size() && text[at] == '\xC2' && (text[at + 1] & 0xE0) == 0x80;
  };
  std::string escaped;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte < 0x20 || byte == 0x7F || (byte > 0x7F && (!utf8 || starts_c1(at) || (at > 0 && starts_c1(at - 1))))) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += text[at];
    }
  }
  return escaped;
}

std::string Excerpt(std::string_view text) {
  // Redacts before cutting the text short, since Redact would not recognise a part of a secret.
  const std::string safe = Redact(text.substr(0, 4096));
  const std::string_view prefix = Utf8Prefix(std::string_view(safe).substr(0, 400), 80);
  return EscapeControls(prefix) + (prefix.size() < safe.size() ? "..." : "");
}

std::string PercentEncode(std::string_view text, std::string_view keep) {
  std::string encoded;
  for (const char c : text) {
    if (IsLetter(c) || IsDigit(c) || keep.contains(c)) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

std::string PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && i + 2 < text.size() && HexDigit(text[i + 1]) >= 0 && HexDigit(text[i + 2]) >= 0) {
      decoded += static_cast<char>(HexDigit(text[i + 1]) * 16 + HexDigit(text[i + 2]));
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

std::string Base64Encode(std::string_view bytes) { return absl::Base64Escape(bytes); }

std::optional<std::string> Base64Decode(std::string_view text) {
  // Abseil also takes spaces and missing padding, which would make bytes of ordinary words.
  const bool is_strict = text.size() % 4 == 0 && text.find_first_of(" \t\n\v\f\r.") == std::string_view::npos;
  std::string bytes;
  return is_strict && absl::Base64Unescape(text, &bytes) ? std::optional(std::move(bytes)) : std::nullopt;
}

std::optional<std::string> HexDecode(std::string_view text) {
  std::string bytes;
  return absl::HexStringToBytes(text, &bytes) ? std::optional(std::move(bytes)) : std::nullopt;
}

std::string FormatUuid(std::string_view bytes) {
  std::string text = absl::BytesToHexString(bytes);
  for (const size_t hyphen : {20, 16, 12, 8}) {
    if (hyphen < text.size()) text.insert(hyphen, 1, '-');
  }
  return text;
}

std::optional<std::string> ParseUuid(std::string_view text) {
  if (text.size() == 32) return HexDecode(text);
  if (text.size() != 36) return std::nullopt;
  std::string digits(text);
  for (const size_t hyphen : {23, 18, 13, 8}) {
    if (digits[hyphen] != '-') return std::nullopt;
    digits.erase(hyphen, 1);
  }
  return HexDecode(digits);
}

size_t DisplayWidth(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    utf8proc_int32_t code_point = 0;
    const auto bytes = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code_point);
    width += bytes > 0 ? utf8proc_charwidth(code_point) : 1;
    text.remove_prefix(bytes > 0 ? bytes : 1);
  }
  return width;
}

std::string_view Nearest(std::string_view word, const std::vector<std::string_view>& candidates) {
  return *std::ranges::min_element(candidates, {}, [&](std::string_view c) { return EditDistance(word, c); });
}

}  // namespace lakefeed
