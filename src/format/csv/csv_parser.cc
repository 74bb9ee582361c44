#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "format/csv/csv_dialect.h"
#include "format/encoding.h"

namespace lakefeed {
namespace {

class CsvParser final : public TextParser {
 public:
  CsvParser(CsvDialect dialect, const TextOptions& options)
      : dialect_(std::move(dialect)), options_(options), tokenizer_(dialect_.syntax) {}

  size_t Parse(const TextChunk& chunk, const RecordSink& sink) override {
    if (sink.rows != nullptr) sink.rows->Bind(dialect_.columns);
    const size_t checked = chunk.is_last ? chunk.text.size() : chunk.text.rfind(dialect_.syntax.line_end) + 1;
    const bool all_utf8 = IsUtf8(chunk.text.substr(0, checked));
    size_t consumed = 0;
    while (consumed < std::min(chunk.limit, chunk.text.size())) {
      std::string_view rest = chunk.text.substr(consumed);
      const size_t mark = rest.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
      rest.remove_prefix(mark);
      const auto outcome = tokenizer_.Read(rest, chunk.is_last);
      if (outcome == CsvTokenizer::Outcome::kNeedsMore) break;
      std::string_view row = rest.substr(0, tokenizer_.row_bytes());
      consumed += mark + row.size();
      while (row.ends_with('\n') || row.ends_with('\r')) row.remove_suffix(1);
      if (chunk.is_last && Trim(chunk.text.substr(consumed)).empty()) WarnOfTotals(row);
      if (const auto refusal = Add(outcome, row, all_utf8, sink)) sink.refuse(row, *refusal);
    }
    return consumed;
  }

  Lines lines() const override {
    return dialect_.has_quoted_line_breaks || dialect_.syntax.line_end != '\n' ? Lines::kAreNotRecords
                                                                               : Lines::kSeemRecords;
  }
  size_t preamble_bytes() const override { return dialect_.preamble_bytes; }

 private:
  std::optional<Refusal> Add(CsvTokenizer::Outcome outcome, std::string_view row, bool known_utf8,
                             const RecordSink& sink) {
    if (outcome == CsvTokenizer::Outcome::kQuoteNotClosed)
      return Refusal{"a quote is never closed (see the keys `quote` and `escape`)"};
    if (outcome == CsvTokenizer::Outcome::kTextAfterQuote)
      return Refusal{"text follows a closing quote (see the keys `quote` and `escape`)"};
    if (std::ssize(row) > options_.record_bytes_max) return TooLong(options_);
    std::vector<std::string_view>& cells = tokenizer_.cells();
    const auto is_blank = [](std::string_view cell) { return Trim(cell).empty(); };
    if (std::ranges::all_of(cells, is_blank) || row == "\x1A") return std::nullopt;
    // Files that were joined end to end repeat their header. One column's value may well equal its name.
    if (cells.size() > 1 && row == dialect_.header_row) {
      WarnOnce("a CSV file repeats its header further down; those rows are skipped");
      return std::nullopt;
    }

    const size_t width = dialect_.columns.size();
    while (cells.size() > width && is_blank(cells.back())) cells.pop_back();
    if (cells.size() > width || cells.size() < dialect_.cells_min) {
      return Refusal{
          fmt::format("the row has {} where the table has {} (see the keys `delimiter`, `quote` and `skip_rows`)",
                      CountOf(std::ssize(cells), "cell"), width)};
    }
    cells.resize(width);
    if (!known_utf8 && !IsUtf8(row)) {
      if (!dialect_.may_be_windows_1252)
        return Refusal{"it holds bytes that are not UTF-8 (if the file has another encoding, set `encoding`)"};
      FromWindows1252(cells);
    }
    for (const std::string& null_value : options_.csv.null_values)
      std::ranges::replace(cells, null_value, std::string_view());
    if (sink.rows != nullptr) return sink.rows->AddCells(dialect_.columns, cells);
    sink.shape->BeginObject();
    for (size_t i = 0; i < width; ++i) {
      Shape& shape = sink.shape->Enter(dialect_.columns[i].key);
      if (!is_blank(cells[i])) shape.ObserveCell(cells[i], dialect_.columns[i].style);
    }
    return std::nullopt;
  }

  // Warns if the last row looks like a total. It may be data all the same, so it is still loaded.
  void WarnOfTotals(std::string_view last_row) {
    const auto is_label = [](std::string_view cell) {
      return std::ranges::contains(std::array{"total", "totals", "total:", "grand total", "sum"}, FoldCase(Trim(cell)));
    };
    if (std::ranges::any_of(tokenizer_.cells(), is_label)) {
      WarnOnce(fmt::format("the last row of a CSV file, '{}', looks like a total, and is loaded as a row",
                           Excerpt(last_row)));
    }
  }

  void FromWindows1252(std::vector<std::string_view>& cells) {
    if (converted_.empty()) WarnOnce("a CSV file is not UTF-8, and is read as Windows-1252; `encoding` overrides this");
    converted_.resize(cells.size());
    for (size_t i = 0; i < cells.size(); ++i) {
      if (IsUtf8(cells[i])) continue;
      converted_[i].clear();
      AppendWindows1252(converted_[i], cells[i]);
      const size_t size = converted_[i].size();
      cells[i] = std::string_view(converted_[i].append(8, '\n')).substr(0, size);
    }
  }

  CsvDialect dialect_;
  const TextOptions& options_;
  CsvTokenizer tokenizer_;
  std::vector<std::string> converted_;
};

}  // namespace

std::unique_ptr<TextParser> MakeCsvParser(std::string_view head, bool is_whole, const TextOptions& options) {
  return std::make_unique<CsvParser>(DetectCsvDialect(head, is_whole, options), options);
}

}  // namespace lakefeed
