#pragma once

#include <string>
#include <vector>

#include "format/column_builder.h"

namespace lakefeed::hudi {

// Spells the record keys of rows as Hudi's key generators do. Thread-safe.
class RecordKeys {
 public:
  // Several fields give "f1:v1,f2:v2"; so does one, with `names_single_field`. Throws kConfig for a field that the
  // schema lacks, or whose values Hudi gives no lasting text.
  RecordKeys(const Schema& schema, const std::vector<std::string>& fields, bool names_single_field);

  // Throws kData for a row whose key fields are all null or empty.
  void Append(const RowBatch& rows, ColumnBuilder& keys) const;

 private:
  struct Part {
    std::string prefix;
    std::vector<size_t> path;
    Type type;
  };

  Schema schema_;
  std::vector<Part> parts_;
  std::string names_;
};

}  // namespace lakefeed::hudi
