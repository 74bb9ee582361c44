#include "format/csv/csv_writer.h"

#include "base/text.h"
#include "format/json/json_writer.h"

namespace lakefeed {
namespace {

void AppendCell(std::string& out, std::string_view text) {
  if (!text.empty() && text == Trim(text) && text.find_first_of(",\"\r\n") == std::string_view::npos) {
    out += text;
    return;
  }
  out += '"';
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

}  // namespace

void AppendCsvHeader(std::string& out, const Schema& schema) {
  for (const Field& field : schema.fields) {
    AppendCell(out, field.name);
    out += &field == &schema.fields.back() ? '\n' : ',';
  }
}

void AppendCsvRows(std::string& out, const RowBatch& rows, const Schema& schema) {
  std::vector<Array> columns(schema.fields.size());
  for (size_t i = 0; i < columns.size(); ++i) columns[i] = ChildOf(rows, i);
  for (int64_t row = 0; row < LengthOf(rows); ++row) {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (const auto text = ValueText(columns[i], schema.fields[i].type, row)) AppendCell(out, *text);
      out += i + 1 == columns.size() ? '\n' : ',';
    }
  }
}

}  // namespace lakefeed
