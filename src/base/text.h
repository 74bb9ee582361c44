#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lakefeed {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

inline bool IsDigit(char c) { return static_cast<unsigned char>(c - '0') < 10; }
inline bool IsLetter(char c) { return static_cast<unsigned char>((c | 0x20) - 'a') < 26; }
inline bool IsSpace(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }
inline bool IsUtf8Continuation(char c) { return (c & 0xC0) == 0x80; }
// The value of a hexadecimal digit, or -1.
inline int HexDigit(char c) {
  const bool is_letter = static_cast<unsigned char>((c | 0x20) - 'a') < 6;
  return int{IsDigit(c)} + int{is_letter} == 0 ? -1 : (c & 0xF) + 9 * int{is_letter};
}

std::string_view Trim(std::string_view text);
std::vector<std::string_view> SplitText(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& parts, std::string_view separator);
int64_t CountLineEnds(std::string_view text);

// Converts UTF-8 text to lower case, in every script. Bytes that are not UTF-8 stay as they are.
std::string FoldCase(std::string_view text);
bool EqualsIgnoringCase(std::string_view a, std::string_view b);
bool IsUtf8(std::string_view text);
// Writes a code point at `out` as one to four bytes of UTF-8, and returns their count.
size_t EncodeUtf8(uint32_t code_point, char* out);
// The first `count` characters of UTF-8 text, or all of it if it is shorter.
std::string_view Utf8Prefix(std::string_view text, size_t count);
// A short upper bound for `text`: valid UTF-8 of at most `count` characters that does not sort before it. Returns
// nothing if there is no such text.
std::optional<std::string> Utf8UpperBound(std::string_view text, size_t count);

// Appends `text` as a quoted JSON string. The result is valid JSON only if `text` is UTF-8.
void AppendJsonString(std::string& out, std::string_view text);
// Makes text safe to print. Bytes that a terminal would act on, line breaks among them, are spelt like \x1b. So are all
// bytes above 127 if the text is not UTF-8.
std::string EscapeControls(std::string_view text);
// A short, single-line form of users' text for a message, without secrets.
std::string Excerpt(std::string_view text);

// Escapes all but ASCII letters, digits and the characters in `keep`.
std::string PercentEncode(std::string_view text, std::string_view keep);
std::string PercentDecode(std::string_view text);
std::string Base64Encode(std::string_view bytes);
std::optional<std::string> Base64Decode(std::string_view text);

std::optional<std::string> HexDecode(std::string_view text);
// Formats 16 bytes as a UUID with four hyphens.
std::string FormatUuid(std::string_view bytes);
// The 16 bytes of a UUID that is written with four hyphens or with none. Returns nothing for other text.
std::optional<std::string> ParseUuid(std::string_view text);
// The columns that text takes on a terminal.
size_t DisplayWidth(std::string_view text);

// The candidate that is fewest edits away from `word`, for a "did you mean" message. There must be a candidate.
std::string_view Nearest(std::string_view word, const std::vector<std::string_view>& candidates);

}  // namespace lakefeed
