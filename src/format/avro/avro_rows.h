#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "format/avro/avro_values.h"
#include "format/column_builder.h"

namespace lakefeed {

// The Field that can hold an Avro field's values. A field of Avro's null type becomes text. Returns nothing if the
// field contains a union of several types, a variant, or a decimal that lakefeed's types cannot hold.
std::optional<Field> FieldOfAvro(const AvroType& field);

// Decodes Avro records into columns. Throws DamagedFile.
class AvroRows {
 public:
  // `record` must outlive this object. Fields that are not wanted, or that FieldOfAvro refuses, are skipped.
  AvroRows(const AvroType& record, const std::function<bool(const Field&)>& wanted);

  const Schema& schema() const { return root_->type; }
  // Decodes one record, which must fill `datum` exactly, and adds it as a row.
  void Add(std::string_view datum);
  // Returns the rows that were added since the last call, in memory of their own.
  RowBatch Take() { return rows_.Take(); }

 private:
  const AvroType& record_;
  std::vector<bool> is_wanted_;
  std::unique_ptr<Field> root_;
  ColumnBuilder rows_;
};

}  // namespace lakefeed
