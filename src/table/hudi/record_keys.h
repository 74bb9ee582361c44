#pragma once

#include <string>
#include <vector>

#include "format/column_builder.h"

namespace lakefeed::hudi {

// Spells the record keys of rows as Hudi's key generators do. Thread-safe.
class RecordKeys {
 public:
  // Several fields give keys like "f1:v1,f2:v2". One field gives its bare value, or "f1:v1" with `names_single_field`.
  // Throws kConfig for a field that the schema lacks, or for whose type Hudi has no stable text.
  RecordKeys(const Schema& schema, const std::vector<std::string>& fields, bool names_single_field);

  // Appends the key of each row to `keys`. Throws kData for a row whose key fields are all null or empty.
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
