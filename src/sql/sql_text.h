#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The words of SQL in DuckDB's dialect.
namespace lakefeed {

struct SqlToken {
  enum class Kind : uint8_t { kWord, kQuotedName, kString, kPlaceholder, kSymbol };

  // A word in any case, or a symbol.
  bool Is(std::string_view word) const;
  // In lower case and without quotes. Empty unless it is a word or a quoted name.
  std::string Name() const;

  Kind kind;
  std::string_view text;
};

// Leaves out comments and space. A symbol is one character.
std::vector<SqlToken> Tokenize(std::string_view sql);

// The length of the comment or the placeholder that `sql` starts with, or 0. Spark's are the same.
size_t CommentLength(std::string_view sql);
size_t PlaceholderLength(std::string_view sql);
// Of `<SRC>` or `<SRC_N>`; nothing if N is too large.
std::optional<int64_t> PlaceholderIndex(std::string_view placeholder);

// Puts the quoted name of source N for `<SRC_N>`, outside strings and comments. Throws kConfig if there is none.
std::string ReplacePlaceholders(std::string_view sql, const std::vector<std::string>& names);

// Puts `${NAME}` back where a string or a number of an expression has that variable's value. Names stay.
std::string RestoreVariables(std::string_view expression, const std::map<std::string, std::string>& variables);

std::string QuoteName(std::string_view name);
std::string QuoteText(std::string_view text);

}  // namespace lakefeed
