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

// One token of SQL. `text` points into the SQL that Tokenize was given.
struct SqlToken {
  enum class Kind : uint8_t { kWord, kQuotedName, kString, kPlaceholder, kSymbol };

  // Whether the token is this symbol, or this word in any case and without quotes.
  bool Is(std::string_view word) const;
  // The name that the token spells, in lower case and without quotes. Empty unless it is a word or a quoted name.
  std::string Name() const;

  Kind kind;
  std::string_view text;
};

// Cuts SQL into tokens, and leaves out comments and white space. A symbol is one character.
std::vector<SqlToken> Tokenize(std::string_view sql);

// The length of the comment that `sql` starts with, or 0. Spark's SQL has the same comments.
size_t CommentLength(std::string_view sql);
// The length of the placeholder, `<SRC>` or `<SRC_N>`, that `sql` starts with, or 0. It is the same in Spark's SQL.
size_t PlaceholderLength(std::string_view sql);
// The index of the source that a placeholder stands for: 0 for `<SRC>`, N for `<SRC_N>`. Returns nothing if N is too
// large.
std::optional<int64_t> PlaceholderIndex(std::string_view placeholder);

// Replaces each `<SRC_N>` outside strings and comments by the quoted name of source N. Throws kConfig if there is no
// such source.
std::string ReplacePlaceholders(std::string_view sql, const std::vector<std::string>& names);

// Puts `${NAME}` back where a string or a number in an expression has that variable's value. Names in the expression
// are left as they are.
std::string RestoreVariables(std::string_view expression, const std::map<std::string, std::string>& variables);

// Quotes an identifier for SQL, in double quotes.
std::string QuoteName(std::string_view name);
// Quotes a string literal for SQL, in single quotes.
std::string QuoteText(std::string_view text);

}  // namespace lakefeed
