#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/csv/csv_tokenizer.h"
#include "format/text_parser.h"

namespace lakefeed {

// How one CSV file is written.
struct CsvDialect {
  CsvSyntax syntax;
  size_t preamble_bytes = 0;  // the length of the title rows and the header
  std::string header_row;     // as written, without its line end; empty if there is none
  std::vector<CellSlot> columns;
  size_t cells_min = 0;  // a header may end in unnamed columns, which rows may leave out
  bool has_quoted_line_breaks = false;
  bool may_be_windows_1252 = false;  // a row that is not UTF-8 is read as Windows-1252 rather than refused
};

// Decides from the head of a file what the options leave open, and warns of what it skips or guesses. `is_whole` says
// that the head is the whole file. Buffer::kSlack bytes after `head` must be readable. Throws DamagedFile.
CsvDialect DetectCsvDialect(std::string_view head, bool is_whole, const TextOptions& options);

// Whether a file's head looks like CSV: at least two rows, and two thirds of all, have the same number of cells, and
// that is more than one. Always true if the options give a delimiter.
bool LooksLikeCsv(std::string_view head, bool is_whole, const CsvOptions& options);

}  // namespace lakefeed
