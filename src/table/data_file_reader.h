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

using Promotion = Array (*)(const Array& stored, const Type& from, const Type& to);

// How the fields of a table's files get their ids.
struct FieldNaming {
  NameMapping root;
  bool uses_file_ids = false;  // where a file has them, they come before names
  bool ignores_case = false;
  // If set, has the first try at giving a column its table's type, and gives null to decline.
  Promotion promote = nullptr;

  // Gives every field below `schema` an id, and finds it by its name in any case.
  static FieldNaming ByName(Schema& schema);
};

// Values that all rows of a file share, by field id.
using FileConstants = std::map<int, Scalar>;

// Gives the rows of one file the shape that is asked for. A field takes its constant, or else the file's field
// with its id, or else its fallback. Throws DamagedFile.
class RowShaper {
 public:
  // `wanted` and `constants` must outlive it. Several columns of `wanted` may have one id.
  RowShaper(Schema stored, const Schema& wanted, const FieldNaming& naming, const FileConstants& constants,
            Calendar calendar = Calendar::kProleptic);

  // Whether a column of the file has to be read.
  static bool Needs(const Field& column, const Schema& wanted, const FieldNaming& naming,
                    const FileConstants& constants);

  // The file's column that stands for one of `wanted`.
  std::optional<size_t> Find(size_t column) const;
  RowBatch Shape(const RowBatch& rows) const { return Shape(rows, stored_, wanted_, ""); }

 private:
  friend class DataFileReader;
  Array Shape(const Array& stored, const Type& from, const Type& to, const std::string& name) const;

  const Schema& wanted_;
  const FileConstants& constants_;
  Schema stored_;  // with the table's ids
  Promotion promote_;
  Calendar calendar_;
};

// Reads one Parquet file of a table through a RowShaper. One thread at a time.
class DataFileReader {
 public:
  DataFileReader(FileAccess::OpenFile file, const Schema& wanted, const FieldNaming& naming,
                 const FileConstants& constants);

  ParquetReader& parquet() { return parquet_; }
  const RowShaper& shaper() const { return shaper_; }
  // Whether the file itself holds a column of `wanted`, down to each of its fields.
  bool Holds(size_t column) const;
  ValueRange RangeIn(int row_group, size_t column) const;
  // As ParquetReader::Stream.
  BatchStream Stream(int row_group);

 private:
  ParquetReader parquet_;
  RowShaper shaper_;
};

}  // namespace lakefeed
