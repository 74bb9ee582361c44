#pragma once

#include <string_view>
#include <vector>

#include "base/buffer.h"

namespace lakefeed {

struct CsvSyntax {
  char delimiter = ',';
  char quote = '"';  // 0 for none
  char escape = '"';
  char line_end = '\n';
  bool spaces_follow_delimiter = false;
};

// Cuts one row at a time into cells.
class CsvTokenizer {
 public:
  enum class Outcome : uint8_t { kRow, kNeedsMore, kQuoteNotClosed, kTextAfterQuote };

  explicit CsvTokenizer(CsvSyntax syntax) : syntax_(syntax) {}

  // Reads the row that `text` starts with. Eight bytes after `text` must be readable.
  Outcome Read(std::string_view text, bool is_last);

  // Valid until the next Read. Eight bytes after each are readable.
  std::vector<std::string_view>& cells() { return cells_; }
  // With its line end. After a fault, only the first line: the next one may be a sound row.
  size_t row_bytes() const { return row_bytes_; }

 private:
  const char* FindEither(const char* at, const char* end, char a, char b) const;
  const char* ReadQuoted(const char* at, const char* end);
  void Unescape(std::string_view row);
  Outcome Fault(Outcome fault, std::string_view text, bool is_last);

  CsvSyntax syntax_;
  std::vector<std::string_view> cells_;
  std::vector<size_t> escaped_cells_;
  Buffer unescaped_;
  size_t row_bytes_ = 0;
};

}  // namespace lakefeed
