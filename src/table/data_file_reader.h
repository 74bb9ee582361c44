#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/parquet/parquet_reader.h"
#include "table/file_access.h"

namespace lakefeed {

// The names that stand for a field id in files that carry no ids. Below a list is "element"; below a map,
// "key" and "value".
struct NameMapping {
  int id = -1;
  std::vector<std::string> names;
  std::vector<NameMapping> fields;
};

// How the fields of a table's files get their ids.
struct FieldNaming {
  NameMapping root;
  bool uses_file_ids = false;  // where a file has them, they come before names
  bool ignores_case = false;

  // Gives every field below `schema` an id, and finds it by its name in any case.
  static FieldNaming ByName(Schema& schema);
};

// Values that all rows of a file share, by field id.
using FileConstants = std::map<int, Scalar>;

// Reads one Parquet file of a table in the shape that is asked for. A field takes its constant, or else the
// file's field with its id, or else its fallback. Throws DamagedFile. One thread at a time.
class DataFileReader {
 public:
  // `wanted` and `constants` must outlive it. Several columns of `wanted` may have one id.
  DataFileReader(FileAccess::OpenFile file, const Schema& wanted, const FieldNaming& naming,
                 const FileConstants& constants);

  ParquetReader& parquet() { return parquet_; }
  // Whether the file itself holds a column of `wanted`, down to each of its fields.
  bool Holds(size_t column) const;
  ValueRange RangeIn(int row_group, size_t column) const;
  // As ParquetReader::Stream.
  BatchStream Stream(int row_group);

 private:
  Array Shape(const Array& stored, const Type& from, const Type& to, const std::string& name) const;

  const Schema& wanted_;
  const FileConstants& constants_;
  ParquetReader parquet_;
  Schema stored_;  // the reader's schema, with the table's ids
  bool has_hybrid_calendar_;
};

}  // namespace lakefeed
