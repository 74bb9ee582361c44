#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/csv/csv_tokenizer.h"
#include "format/text_parser.h"

namespace lakefeed {

// How one file is written.
struct CsvDialect {
  CsvSyntax syntax;
  size_t preamble_bytes = 0;  // title rows and the header
  std::string header_row;     // as written, without its line end; empty if there is none
  std::vector<CellSlot> columns;
  size_t cells_min = 0;  // a header may end in unnamed columns, which rows may leave out
  bool has_quoted_line_breaks = false;
  bool may_be_windows_1252 = false;
};

// Decides from the head of a file what the options leave open, and warns of what it skips or guesses.
// Buffer::kSlack bytes after `head` must be readable. Throws DamagedFile.
CsvDialect DetectCsvDialect(std::string_view head, bool is_whole, const TextOptions& options);

// True if the head holds a few rows with the same number of cells, and that is more than one.
bool LooksLikeCsv(std::string_view head, bool is_whole, const CsvOptions& options);

}  // namespace lakefeed
