#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "cli/command.h"
#include "cli/result_writer.h"
#include "format/json/json_writer.h"

namespace lakefeed::cli {
namespace {

constexpr size_t kRowsMax = 100;
constexpr size_t kCellCharactersMax = 400;
constexpr size_t kCutWidthMin = 12;
constexpr std::string_view kGap = "  ";

// Control characters, those of C1 too, must not reach the terminal.
std::string Printable(std::string_view text) {
  text = Utf8Prefix(text, kCellCharactersMax);
  const bool is_utf8 = IsUtf8(text);
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (is_utf8 && byte == 0xC2 && static_cast<unsigned char>(text[i + 1]) < 0xA0) {
      shown += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    } else if (byte < 0x20 || byte == 0x7F || (byte > 0x7F && !is_utf8)) {
      shown += byte == '\n' ? "\\n" : (byte == '\t' ? "\\t" : fmt::format("\\x{:02x}", byte));
    } else {
      shown += text[i];
    }
  }
  return shown;
}

std::string Fit(std::string text, size_t width, bool to_right) {
  if (DisplayWidth(text) > width) {
    for (size_t kept = width; DisplayWidth(text) >= width; --kept) text.resize(Utf8Prefix(text, kept).size());
    text += "…";
  }
  const std::string padding(width - DisplayWidth(text), ' ');
  return to_right ? padding + text : text + padding;
}

class TerminalTable final : public ResultWriter {
 public:
  TerminalTable(Schema schema, size_t width) : schema_(std::move(schema)), width_(width), lines_(2) {
    for (const Field& field : schema_.fields) {
      lines_[0].push_back(Printable(field.name));
      lines_[1].push_back(Printable(field.type.ToString()));
    }
  }

  void Write(const RowBatch& rows) override {
    for (int64_t row = 0; row < LengthOf(rows) && lines_.size() < 2 + kRowsMax; ++row) {
      std::vector<std::string>& cells = lines_.emplace_back();
      for (size_t i = 0; i < schema_.fields.size(); ++i)
        cells.push_back(Printable(ValueText(ChildOf(rows, i), schema_.fields[i].type, row).value_or("NULL")));
    }
    rows_ += LengthOf(rows);
  }

  void Finish() override {
    const std::vector<size_t> widths = Widths();
    for (size_t line = 0; line < lines_.size(); ++line) {
      std::vector<std::string> cells;
      std::vector<std::string> rules;
      for (size_t i = 0; i < widths.size(); ++i) {
        cells.push_back(Fit(lines_[line][i], widths[i], schema_.fields[i].type.is_number()));
        rules.push_back(fmt::format("{:─<{}}", "", widths[i]));
      }
      const std::string text = Join(cells, kGap);
      Print(text.substr(0, text.find_last_not_of(' ') + 1));
      if (line == 1) Print(Join(rules, kGap));
    }
    std::vector<std::string> left_out;
    if (std::cmp_greater(rows_, kRowsMax)) left_out.push_back(fmt::format("{} rows", kRowsMax));
    if (widths.size() < schema_.fields.size())
      left_out.push_back(fmt::format("{} of {} columns", widths.size(), schema_.fields.size()));
    Print(CountOf(rows_, "row") + (left_out.empty() ? ""
                                                    : fmt::format("; the first {} shown. --json or --output gives all.",
                                                                  Join(left_out, " and "))));
  }

 private:
  // The widest columns of text give way first, and then the last columns.
  std::vector<size_t> Widths() const {
    std::vector<size_t> widths(schema_.fields.size(), 1);
    std::vector<size_t> least(widths.size(), kCutWidthMin);
    for (size_t i = 0; i < widths.size(); ++i) {
      const Type& type = schema_.fields[i].type;
      for (size_t line = 0; line < lines_.size(); ++line) {
        widths[i] = std::max(widths[i], DisplayWidth(lines_[line][i]));
        if (line >= 2 && (type.is_number() || type.is_temporal()))
          least[i] = std::max(least[i], DisplayWidth(lines_[line][i]));
      }
      least[i] = std::min(least[i], widths[i]);
    }
    const auto fits = [&](const std::vector<size_t>& columns) {
      return std::accumulate(columns.begin(), columns.end(), kGap.size() * (columns.size() - 1)) <= width_;
    };
    while (least.size() > 1 && !fits(least)) least.pop_back();
    widths.resize(least.size());
    while (widths != least && !fits(widths)) {
      size_t widest = 0;
      for (size_t i = 0; i < widths.size(); ++i) {
        if (widths[i] - least[i] > widths[widest] - least[widest]) widest = i;
      }
      --widths[widest];
    }
    return widths;
  }

  Schema schema_;
  size_t width_;
  std::vector<std::vector<std::string>> lines_;  // names, types, and then rows
  int64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<ResultWriter> NewTerminalTable(const Schema& schema, size_t width) {
  return std::make_unique<TerminalTable>(schema, width);
}

}  // namespace lakefeed::cli
