#include "format/csv/csv_dialect.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "format/encoding.h"
#include "format/number.h"

namespace lakefeed {
namespace {

constexpr size_t kRowsToChooseSyntax = 100;
constexpr size_t kRowsToChooseStyles = 2000;
constexpr size_t kTitleRowsMax = 30;

struct Row {
  std::string_view raw;
  std::vector<std::string> cells;
  size_t filled = 0;  // cells that are not blank
  size_t extent = 0;  // up to the last of those
};

struct Sample {
  CsvSyntax syntax;
  std::vector<Row> rows;  // less blank ones
  size_t width = 0;       // the commonest number of cells
  size_t regular_rows = 0;
  size_t faults = 0;
};

Sample Tokenize(std::string_view text, bool is_whole, CsvSyntax syntax, size_t rows_max) {
  Sample sample{.syntax = syntax};
  CsvTokenizer tokenizer(syntax);
  std::map<size_t, size_t> widths;
  for (; !text.empty() && sample.rows.size() < rows_max; text.remove_prefix(tokenizer.row_bytes())) {
    const auto outcome = tokenizer.Read(text, is_whole);
    if (outcome == CsvTokenizer::Outcome::kNeedsMore) break;
    Row row{.raw = text.substr(0, tokenizer.row_bytes())};
    if (outcome != CsvTokenizer::Outcome::kRow) {
      ++sample.faults;
      tokenizer.cells().assign(1, row.raw);
    }
    for (const std::string_view cell : tokenizer.cells()) {
      row.cells.emplace_back(Trim(cell));
      if (row.cells.back().empty()) continue;
      ++row.filled;
      row.extent = row.cells.size();
    }
    if (row.filled == 0) continue;
    ++widths[row.cells.size()];
    sample.rows.push_back(std::move(row));
  }
  for (const auto& [width, count] : widths) {
    // Title rows may outnumber the rows of a short table, so a width of one cell loses to that of the last rows.
    if (count >= sample.regular_rows || (sample.width == 1 && sample.rows.back().cells.size() == width && count > 1)) {
      sample.width = width;
      sample.regular_rows = count;
    }
  }
  return sample;
}

bool IsTyped(const std::string& cell) {
  for (const char mark : {'.', ','}) {
    const auto respelled = RespellNumber(cell, {.decimal_mark = mark}, true);
    if (respelled && Number::Parse(*respelled).value_or(Number{.finite = false}).finite) return true;
  }
  return ParseBoolCell(cell, false) || ParseTimeCell(cell, DateOrder::kDayFirst) ||
         ParseTimeCell(cell, DateOrder::kMonthFirst);
}

bool IsWrappedIn(char quote, const std::string& cell) {
  return cell.size() >= 2 && cell.front() == quote && cell.back() == quote;
}

Sample ChooseDelimiter(std::string_view text, bool is_whole, CsvSyntax syntax, std::string_view candidates) {
  std::optional<Sample> best;
  const auto merit = [](const Sample& sample) {
    return std::pair(sample.width > 1 ? sample.regular_rows : 0, sample.width);
  };
  for (const char delimiter : candidates) {
    if (candidates.size() > 1 && !text.contains(delimiter)) continue;
    syntax.delimiter = delimiter;
    Sample sample = Tokenize(text, is_whole, syntax, kRowsToChooseSyntax);
    // A tie goes to the earlier candidate: commas inside cells are commoner than tabs or semicolons.
    const bool clearly_wider = best && merit(sample).first == merit(*best).first && sample.width > 2 * best->width &&
                               best->syntax.delimiter != '\t';
    if (!best || merit(sample).first > merit(*best).first || clearly_wider) best = std::move(sample);
  }
  if (best && (best->width > 1 || candidates.size() == 1)) return std::move(*best);
  syntax.delimiter = ',';
  return Tokenize(text, is_whole, syntax, kRowsToChooseSyntax);
}

CsvSyntax ChooseSyntax(std::string_view text, bool is_whole, const CsvOptions& options, std::optional<char> announced) {
  CsvSyntax syntax;
  syntax.line_end =
      text.contains('\r') && (!text.contains('\n') || text.find('\r') + 1 < text.find('\n')) && !text.contains("\r\n")
          ? '\r'
          : '\n';
  syntax.quote = options.quote.value_or('"');
  syntax.escape = options.escape.value_or(syntax.quote);
  const std::optional<char> given = options.delimiter ? options.delimiter : announced;
  const std::string candidates = given ? std::string(1, *given) : "\t;|,";
  Sample best = ChooseDelimiter(text, is_whole, syntax, candidates);
  const auto first = std::ranges::find(best.rows, best.width, [](const Row& row) { return row.cells.size(); });
  if (first == best.rows.end()) return best.syntax;

  syntax = best.syntax;
  const auto delimiters = static_cast<size_t>(std::ranges::count(first->raw, syntax.delimiter));
  size_t spaced = 0;
  for (size_t i = 1; i < first->raw.size(); ++i)
    spaced += first->raw[i - 1] == syntax.delimiter && first->raw[i] == ' ' ? 1 : 0;
  syntax.spaces_follow_delimiter = syntax.delimiter != ' ' && delimiters > 0 && spaced == delimiters;
  if (!options.quote &&
      std::ranges::all_of(first->cells, [](const std::string& cell) { return IsWrappedIn('\'', cell); })) {
    syntax.quote = '\'';
    syntax.escape = options.escape.value_or('\'');
  }
  if (!options.quote && syntax.delimiter == '\t') {
    // Many writers of TSV quote nothing, and then a quote is just a character.
    const Sample quoted = Tokenize(text, is_whole, syntax, SIZE_MAX);
    const Sample bare =
        Tokenize(text, is_whole, {.delimiter = '\t', .quote = 0, .line_end = syntax.line_end}, SIZE_MAX);
    if (bare.regular_rows == bare.rows.size() &&
        (quoted.faults > 0 || (is_whole ? 0 : 1) + quoted.rows.size() < bare.rows.size()))
      return bare.syntax;
  }
  if (!options.escape && text.contains(std::string{'\\', syntax.quote})) {
    CsvSyntax backslashed = syntax;
    backslashed.escape = '\\';
    if (Tokenize(text, is_whole, backslashed, SIZE_MAX).faults < Tokenize(text, is_whole, syntax, SIZE_MAX).faults)
      return backslashed;
  }
  return syntax;
}

bool IsYear(const std::string& cell) { return ParseInteger(cell) > 1800 && ParseInteger(cell) < 2200; }

// Years in order above other numbers, as a pivoted table has.
bool IsHeaderOfYears(const Sample& sample, size_t index) {
  std::vector<std::string> years;
  std::ranges::copy_if(sample.rows[index].cells, std::back_inserter(years), IsTyped);
  const bool in_order = std::ranges::is_sorted(years) || std::ranges::is_sorted(years, std::greater());
  const bool years_below = index + 1 < sample.rows.size() &&
                           std::ranges::count_if(sample.rows[index + 1].cells, IsYear) >= std::ssize(years);
  return years.size() > 1 && in_order && std::ranges::all_of(years, IsYear) && !years_below;
}

// True if some text in the row stands above a column of numbers or dates.
bool IsSurelyHeader(const Sample& sample, size_t index) {
  const Row& row = sample.rows[index];
  for (size_t column = 0; column < row.cells.size(); ++column) {
    if (LooksLikeNull(row.cells[column]) || IsTyped(row.cells[column])) continue;
    size_t typed = 0;
    size_t text = 0;
    for (size_t below = index + 1; below < sample.rows.size() && below < index + kRowsToChooseSyntax; ++below) {
      const std::vector<std::string>& cells = sample.rows[below].cells;
      if (column < cells.size() && !LooksLikeNull(cells[column])) ++(IsTyped(cells[column]) ? typed : text);
    }
    if (typed > 10 * text) return true;
  }
  return IsHeaderOfYears(sample, index);
}

bool LooksLikeData(const Sample& sample, size_t index) {
  return std::ranges::any_of(sample.rows[index].cells, IsTyped) && !IsSurelyHeader(sample, index);
}

bool NamesAColumn(const Row& row, const CsvOptions& options) {
  return std::ranges::any_of(options.column_names, [&](const std::string& name) {
    return std::ranges::any_of(row.cells, [&](const std::string& cell) { return EqualsIgnoringCase(cell, name); });
  });
}

// The index of the table's first row, below any titles. A row is skipped only on good evidence.
size_t FindTableStart(const Sample& sample, const CsvOptions& options) {
  size_t extent = 0;
  for (const Row& row : sample.rows) extent = row.cells.size() == sample.width ? std::max(extent, row.extent) : extent;
  const auto is_broad = [&](const Row& row) { return row.filled > 1 && 2 * row.filled > extent; };
  for (size_t index = 0; index < std::min(sample.rows.size(), kTitleRowsMax); ++index) {
    const Row& row = sample.rows[index];
    const bool is_full_width = row.cells.size() == sample.width;
    if (options.header == false ? is_full_width : NamesAColumn(row, options) && (row.filled > 1 || extent == 1))
      return index;
    const bool is_data = LooksLikeData(sample, index);
    if (row.extent < extent && !(is_full_width && is_broad(row) && row.filled + 1 >= extent && !is_data)) continue;
    if (index == 0 || IsSurelyHeader(sample, index)) return index;
    const Row& above = sample.rows[index - 1];
    const bool stands_apart = above.raw.end() != row.raw.begin();
    if (is_data && !stands_apart && is_broad(above) && !LooksLikeData(sample, index - 1))
      return index - 1;  // a short header
    if (stands_apart && !is_data) return index;
    if (sample.rows[0].cells.size() == sample.width && is_data) return 0;  // sparse rows
    throw DamagedFile(
        "'{}' may be a title or the header, as the rows below it have more cells; set `skip_rows` or `delimiter`",
        Excerpt(Trim(above.raw)));
  }
  return 0;
}

DateOrder ProveDateOrder(const Sample& sample, size_t first_data_row, size_t column) {
  bool day_first = false;
  bool month_first = false;
  for (size_t row = first_data_row; row < sample.rows.size(); ++row) {
    const std::vector<std::string>& cells = sample.rows[row].cells;
    if (column >= cells.size() || cells[column].size() < 8 || !IsDigit(cells[column].front())) continue;
    const bool as_day_first = ParseTimeCell(cells[column], DateOrder::kDayFirst).has_value();
    if (as_day_first != ParseTimeCell(cells[column], DateOrder::kMonthFirst).has_value())
      (as_day_first ? day_first : month_first) = true;
  }
  return day_first == month_first ? DateOrder::kUnknown : (day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst);
}

struct MarkEvidence {
  bool point = false;
  bool comma = false;
  bool grouped = false;

  void Observe(const std::string& cell) {
    const auto reads = [&](char mark, bool with_groups) {
      const auto respelled = RespellNumber(cell, {.decimal_mark = mark, .grouped = with_groups}, false);
      return respelled && Number::Parse(*respelled);
    };
    if (cell.find_first_of(".,") == std::string::npos) return;
    const bool as_point = reads('.', true);
    if (as_point == reads(',', true)) return;
    // Groups count only before a decimal mark: 1,234,567 may be a list, and 10.200.100.250 an address.
    const char mark = as_point ? '.' : ',';
    if (!cell.contains(mark)) return;
    (as_point ? point : comma) = true;
    grouped |= !reads(mark, false);
  }
};

void ChooseStyles(const Sample& sample, size_t first_data_row, const CsvOptions& options, CsvDialect& dialect) {
  std::vector<MarkEvidence> evidence(dialect.columns.size());
  MarkEvidence in_file;
  for (size_t column = 0; column < evidence.size(); ++column) {
    for (size_t row = first_data_row; row < sample.rows.size() && !options.decimal; ++row) {
      if (column < sample.rows[row].cells.size()) evidence[column].Observe(sample.rows[row].cells[column]);
    }
    in_file.point |= evidence[column].point;
    in_file.comma |= evidence[column].comma;
  }
  for (size_t column = 0; column < evidence.size(); ++column) {
    const MarkEvidence& own = evidence[column];
    const MarkEvidence& seen = own.point || own.comma ? own : in_file;
    CellStyle& style = dialect.columns[column].style;
    style.date_order = options.date_order;
    style.proven_order = ProveDateOrder(sample, first_data_row, column);
    // Where commas part the cells, a quoted "1,5" is as likely a list.
    const bool commas_are_free = dialect.syntax.delimiter != ',';
    const bool comma = seen.comma && !seen.point && (commas_are_free || own.grouped);
    style.decimal_mark = options.decimal.value_or(comma ? ',' : '.');
    style.grouped = options.decimal || (own.grouped && own.point != own.comma);
    style.comma_if_plain = !options.decimal && commas_are_free && !seen.point && !seen.comma;
    style.point_may_group = style.comma_if_plain && dialect.syntax.delimiter == ';';
  }
}

void NameColumns(const Row& first, bool is_header, size_t width, const CsvOptions& options, CsvDialect& dialect) {
  StringMap<int> last_suffix;
  for (size_t i = 0; i < width; ++i) {
    std::string name = !is_header && i < options.column_names.size() ? options.column_names[i] : "";
    if (is_header && IsUtf8(first.cells[i])) {
      name = first.cells[i];
    } else if (is_header) {
      AppendWindows1252(name, first.cells[i]);
    }
    if (name.empty()) name = fmt::format("column{}", i + 1);
    std::string key = name;
    while (!last_suffix.try_emplace(key, 1).second) key = fmt::format("{}_{}", name, ++last_suffix[name]);
    dialect.columns.push_back({.key = std::move(key)});
  }
  dialect.cells_min = is_header ? first.extent : width;
}

bool HasMultibyteUtf8(std::string_view head) {
  return std::ranges::any_of(SplitText(head, '\n'), [](std::string_view line) {
    return std::ranges::any_of(line, IsUtf8Continuation) && IsUtf8(line);
  });
}

}  // namespace

bool LooksLikeCsv(std::string_view head, bool is_whole, const CsvOptions& options) {
  const Sample sample =
      Tokenize(head, is_whole, ChooseSyntax(head, is_whole, options, std::nullopt), kRowsToChooseSyntax);
  return options.delimiter ||
         (sample.width > 1 && sample.regular_rows > 1 && 3 * sample.regular_rows >= 2 * sample.rows.size());
}

CsvDialect DetectCsvDialect(std::string_view head, bool is_whole, const TextOptions& text_options) {
  const CsvOptions& options = text_options.csv;
  CsvDialect dialect;
  dialect.may_be_windows_1252 = text_options.encoding.empty() && !HasMultibyteUtf8(head);
  if (std::ranges::count(head, '\0') > std::max<int64_t>(std::ssize(head) / 200, 1))
    throw DamagedFile("it holds many zero bytes, so it is not CSV text; if it is, set `encoding`");

  std::string_view text = head.starts_with(kByteOrderMark) ? head.substr(kByteOrderMark.size()) : head;
  const auto skip_line = [&] {
    const size_t end = text.find(text.contains('\n') ? '\n' : '\r');
    if (end == std::string_view::npos && !is_whole)
      throw DamagedFile("`skip_rows` goes past its first {}", FormatBytes(std::ssize(head)));
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  };
  std::optional<char> announced;
  if (text.size() > 5 && text.starts_with("sep=") && IsSpace(text[5])) announced = text[4];
  for (int64_t i = 0; i < options.skip_rows.value_or(announced ? 1 : 0) && !text.empty(); ++i) skip_line();

  dialect.syntax = ChooseSyntax(text, is_whole, options, announced);
  const Sample sample = Tokenize(text, is_whole, dialect.syntax, kRowsToChooseStyles);
  dialect.preamble_bytes = head.size() - text.size();
  if (sample.rows.empty()) {
    if (!is_whole)
      throw DamagedFile("its first row does not end within {}; check `quote` and `delimiter`",
                        FormatBytes(std::ssize(head)));
    return dialect;
  }

  if (sample.width > text_options.columns_max)
    throw DamagedFile("it has more than {} columns; `max_columns` raises that limit", text_options.columns_max);
  const size_t start = options.skip_rows ? 0 : FindTableStart(sample, options);
  if (start > 0) {
    WarnOnce(fmt::format("skipping {} above a CSV table, from '{}'; `skip_rows` overrides this",
                         CountOf(static_cast<int64_t>(start), "title row"), Excerpt(Trim(sample.rows[0].raw))));
  }
  const Row& first = sample.rows[start];
  const bool names_a_column = NamesAColumn(first, options);
  const bool is_header = options.header.value_or(names_a_column || !LooksLikeData(sample, start));
  if (!options.header && is_header && !options.column_names.empty() && !names_a_column) {
    throw DamagedFile("its first row, '{}', names none of the declared columns; if it is data, set `header: false`",
                      Excerpt(Trim(first.raw)));
  }
  if (!options.header && !is_header)
    WarnOnce("a CSV file starts with data and not with a header; `header` overrides this");
  if (!options.skip_rows && is_header && !names_a_column && start + 1 < sample.rows.size() &&
      std::ranges::none_of(sample.rows[start + 1].cells, IsTyped) && IsSurelyHeader(sample, start + 1)) {
    WarnOnce(fmt::format(
        "'{}' is taken for a CSV header, though the row below it looks like one too; `skip_rows` settles it",
        Excerpt(Trim(first.raw))));
  }
  if (is_header &&
      std::ranges::any_of(first.cells, [](const std::string& name) { return name.size() > kNameBytesMax; }))
    throw DamagedFile("its header has a name of more than {} bytes; if that row is data, set `header: false`",
                      kNameBytesMax);
  dialect.preamble_bytes = (is_header ? first.raw.end() : first.raw.begin()) - head.begin();
  if (is_header) dialect.header_row = Trim(first.raw);
  NameColumns(first, is_header, is_header ? first.cells.size() : sample.width, options, dialect);
  ChooseStyles(sample, start + (is_header ? 1 : 0), options, dialect);
  dialect.has_quoted_line_breaks =
      std::ranges::any_of(sample.rows, [](const Row& row) { return CountLineEnds(row.raw) > 1; });
  return dialect;
}

}  // namespace lakefeed
