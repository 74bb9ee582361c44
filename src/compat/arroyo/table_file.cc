#include "compat/arroyo/table_file.h"

#include <arrow/io/memory.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/file_reader.h>

#include "base/units.h"
#include "format/parquet/parquet_reader.h"

namespace lakefeed::arroyo {
namespace {

// For a file whose footer has proved readable.
int64_t VersionOf(std::string_view bytes) {
  const auto buffer = std::make_shared<arrow::Buffer>(bytes);
  const auto entries = parquet::ReadMetaData(std::make_shared<arrow::io::BufferReader>(buffer))->key_value_metadata();
  return entries ? std::max<int64_t>(ParseInteger(entries->Get("version").ValueOr("")).value_or(0), 0) : 0;
}

}  // namespace

std::vector<StateValue> ReadTableFile(std::string_view bytes, const std::string& where) {
  ParquetReader reader(ReaderOfBytes(bytes), std::ssize(bytes),
                       {.wanted = [](const Field& column) { return column.name == "value"; }});
  const Type binary{TypeKind::kBinary};
  if (reader.schema().fields.size() != 1 || reader.schema().fields[0].type != binary)
    throw DamagedFile("it has no binary column 'value'");
  const int64_t version = VersionOf(bytes);
  std::vector<StateValue> values;
  for (int group = 0; group < reader.row_groups(); ++group) {
    reader.Read(group, 16 * kMiB, [&](const RowBatch& rows) {
      const Array column = ChildOf(rows, 0);
      for (int64_t row = 0; row < LengthOf(rows); ++row) {
        Scalar value = ScalarAt(column, binary, row);
        if (IsNull(value)) throw DamagedFile("a value is null");
        values.push_back({std::get<std::string>(std::move(value)), version, where});
      }
    });
  }
  return values;
}

}  // namespace lakefeed::arroyo
