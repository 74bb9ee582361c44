#include "table/hudi/record_keys.h"

#include <algorithm>

#include "base/text.h"
#include "format/arrow_util.h"
#include "format/java_text.h"
#include "table/partition.h"

namespace lakefeed::hudi {
namespace {

void AppendText(const Array& values, const Type& type, int64_t row, Buffer& out) {
  if (type.is_text()) return out.Append(BytesAt(*values, row));
  if (type.kind != TypeKind::kInt64) return out.Append(JavaText(ScalarAt(values, type, row), type));
  const fmt::format_int number(values->GetValues<int64_t>(1)[row]);
  out.Append({number.data(), number.size()});
}

// Enough of a row to find it by.
std::string Glimpse(const RowBatch& rows, const Schema& schema, int64_t row) {
  constexpr size_t kValuesMax = 4;
  std::vector<std::string> values;
  for (size_t i = 0; i < schema.fields.size() && values.size() < kValuesMax; ++i) {
    const Field& field = schema.fields[i];
    const Scalar value = field.type.is_nested() ? Scalar() : ScalarAt(ChildOf(rows, i), field.type, row);
    if (!IsNull(value)) values.push_back(fmt::format("{}='{}'", field.name, Excerpt(ScalarText(value, field.type))));
  }
  return values.empty() ? "only nulls" : Join(values, ", ");
}

}  // namespace

RecordKeys::RecordKeys(const Schema& schema, const std::vector<std::string>& fields, bool names_single_field)
    : schema_(schema), names_(Join(fields, ", ")) {
  for (const std::string& name : fields) {
    std::vector<size_t> path = FindPath(schema, name);
    if (path.empty()) {
      throw Error(ErrorKind::kConfig,
                  "the table's record key is '{}', and no such column has had a value; correct `key`, or give the "
                  "column's type in `column_hints`",
                  name);
    }
    const Type& type = FieldAt(schema, path).type;
    if (type.is_nested() || type.kind == TypeKind::kBinary || type.fixed_bytes() > 0)
      throw Error(ErrorKind::kConfig, "'{}' is {}, which cannot be part of a Hudi record key; choose another `key`",
                  name, type.ToString());
    const bool is_named = names_single_field || fields.size() > 1;
    parts_.push_back({is_named ? fmt::format("{}{}:", parts_.empty() ? "" : ",", name) : "", std::move(path), type});
  }
}

void RecordKeys::Append(const RowBatch& rows, ColumnBuilder& keys) const {
  std::vector<std::vector<Array>> chains(parts_.size());  // from a column down to the field
  for (size_t i = 0; i < parts_.size(); ++i) {
    for (const size_t index : parts_[i].path)
      chains[i].push_back(ChildOf(chains[i].empty() ? rows : chains[i].back(), index));
  }
  for (int64_t row = 0; row < rows->length; ++row) {
    bool has_value = false;
    for (size_t i = 0; i < parts_.size(); ++i) {
      keys.values.Append(parts_[i].prefix);
      const size_t start = keys.values.size();
      const bool is_null = std::ranges::any_of(chains[i], [&](const Array& array) { return IsNullAt(*array, row); });
      if (!is_null) AppendText(chains[i].back(), parts_[i].type, row, keys.values);
      has_value |= keys.values.size() > start;
      if (keys.values.size() == start) keys.values.Append(is_null ? "__null__" : "__empty__");
    }
    if (!has_value) {
      throw Error(ErrorKind::kData,
                  "the row with {} has no value in the table's record key ({}), and Hudi allows no null or empty key; "
                  "mend the input",
                  Glimpse(rows, schema_, row), names_);
    }
    keys.EndBytes();
  }
}

}  // namespace lakefeed::hudi
