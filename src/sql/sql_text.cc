#include "sql/sql_text.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace lakefeed {
namespace {

using Kind = SqlToken::Kind;

constexpr std::string_view kPlaceholderStart = "<SRC";

bool IsWordPart(char c) { return IsLetter(c) || IsDigit(c) || c == '_' || (c & 0x80) != 0; }

// The length of the quoted text that `sql` starts with. A doubled quote does not end it. Text that is never closed
// takes the rest, and the parser then says so.
size_t QuotedLength(std::string_view sql, bool has_escapes) {
  for (size_t at = 1; at < sql.size(); ++at) {
    if (sql[at] == sql[0] && sql.substr(at + 1, 1) != sql.substr(0, 1)) return at + 1;
    if (sql[at] == sql[0] || (has_escapes && sql[at] == '\\')) ++at;
  }
  return sql.size();
}

// The length of the string of the form $tag$...$tag$ that `sql` starts with, or 0.
size_t DollarQuotedLength(std::string_view sql) {
  const size_t end = std::ranges::find_if_not(sql.substr(1), IsWordPart) - sql.begin();
  if (end == sql.size() || sql[end] != '$' || IsDigit(sql[1])) return 0;
  const size_t closing = sql.find(sql.substr(0, end + 1), end + 1);
  return closing == std::string_view::npos ? sql.size() : closing + end + 1;
}

SqlToken FirstToken(std::string_view sql) {
  const auto token = [&](Kind kind, size_t length) { return SqlToken{kind, sql.substr(0, length)}; };
  if (sql[0] == '\'') return token(Kind::kString, QuotedLength(sql, false));
  if (sql[0] == '"') return token(Kind::kQuotedName, QuotedLength(sql, false));
  if (sql.starts_with("e'") || sql.starts_with("E'"))
    return token(Kind::kString, 1 + QuotedLength(sql.substr(1), true));
  if (const size_t length = sql[0] == '$' ? DollarQuotedLength(sql) : 0) return token(Kind::kString, length);
  if (const size_t length = PlaceholderLength(sql)) return token(Kind::kPlaceholder, length);
  if (!IsWordPart(sql[0])) return token(Kind::kSymbol, 1);
  return token(Kind::kWord,
               std::ranges::find_if_not(sql, [](char c) { return IsWordPart(c) || c == '$'; }) - sql.begin());
}

std::string Quoted(std::string_view text, char quote) {
  std::string quoted(1, quote);
  for (const char c : text) quoted.append(c == quote ? 2 : 1, c);
  return quoted + quote;
}

}  // namespace

bool SqlToken::Is(std::string_view word) const {
  return (kind == Kind::kWord || kind == Kind::kSymbol) && EqualsIgnoringCase(text, word);
}

std::string SqlToken::Name() const {
  if (kind != Kind::kQuotedName) return kind == Kind::kWord ? FoldCase(text) : "";
  std::string name;
  for (size_t at = 1; at + 1 < text.size(); at += text[at] == '"' ? 2 : 1) name += text[at];
  return FoldCase(name);
}

size_t CommentLength(std::string_view sql) {
  if (sql.starts_with("--")) return std::min(sql.find_first_of("\r\n"), sql.size());
  if (!sql.starts_with("/*")) return 0;
  size_t at = 0;
  for (int depth = 0; at < sql.size();) {
    const int change = sql.substr(at, 2) == "/*" ? 1 : (sql.substr(at, 2) == "*/" ? -1 : 0);
    at += change == 0 ? 1 : 2;
    depth += change;
    if (depth == 0) break;
  }
  return at;
}

size_t PlaceholderLength(std::string_view sql) {
  if (!sql.starts_with(kPlaceholderStart)) return 0;
  size_t at = kPlaceholderStart.size();
  if (sql.substr(at, 1) == "_") {
    const size_t first = ++at;
    while (at < sql.size() && IsDigit(sql[at])) ++at;
    if (at == first) return 0;
  }
  return sql.substr(at, 1) == ">" ? at + 1 : 0;
}

std::optional<int64_t> PlaceholderIndex(std::string_view placeholder) {
  const size_t first = kPlaceholderStart.size() + 1;
  return placeholder.size() == first ? 0 : ParseInteger(placeholder.substr(first, placeholder.size() - first - 1));
}

std::vector<SqlToken> Tokenize(std::string_view sql) {
  std::vector<SqlToken> tokens;
  while (!sql.empty()) {
    const size_t skipped = IsSpace(sql[0]) ? 1 : CommentLength(sql);
    sql.remove_prefix(skipped > 0 ? skipped : tokens.emplace_back(FirstToken(sql)).text.size());
  }
  return tokens;
}

std::string ReplacePlaceholders(std::string_view sql, const std::vector<std::string>& names) {
  std::string replaced;
  const char* copied = sql.begin();
  for (const SqlToken& token : Tokenize(sql)) {
    if (token.kind != Kind::kPlaceholder) continue;
    const int64_t index = PlaceholderIndex(token.text).value_or(INT64_MAX);
    if (index >= std::ssize(names)) {
      throw Error(ErrorKind::kConfig,
                  "the SQL has {}, and there is no such source: the pipeline has {}, counted from 0", token.text,
                  CountOf(std::ssize(names), "source"));
    }
    replaced.append(copied, token.text.begin()).append(QuoteName(names[index]));
    copied = token.text.end();
    if (copied != sql.end() && *copied == '"') replaced += ' ';
  }
  return replaced.append(copied, sql.end());
}

std::string RestoreVariables(std::string_view expression, const std::map<std::string, std::string>& variables) {
  std::string text(expression);
  for (const auto& [name, value] : variables) {
    if (value.empty()) continue;
    const std::string shown = fmt::format("${{{}}}", name);
    // From the end, so that the tokens before a change keep their places.
    const std::string before = text;
    const std::vector<SqlToken> tokens = Tokenize(before);
    for (size_t at = before.rfind(value); at != std::string::npos;
         at = at < value.size() ? std::string::npos : before.rfind(value, at - value.size())) {
      const auto token =
          std::ranges::find_if(tokens, [&](const SqlToken& each) { return each.text.end() > &before[at]; });
      if (token == tokens.end()) continue;
      const bool is_number =
          IsDigit(value[0]) && token->text.data() == &before[at] && token->text.size() <= value.size();
      if (token->kind == Kind::kString || is_number) text.replace(at, value.size(), shown);
    }
  }
  return text;
}

std::string QuoteName(std::string_view name) { return Quoted(name, '"'); }
std::string QuoteText(std::string_view text) { return Quoted(text, '\''); }

}  // namespace lakefeed
