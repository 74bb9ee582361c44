#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "format/avro/avro_values.h"
#include "format/column_builder.h"

namespace lakefeed {

// The field that holds an Avro field's values. That of only nulls is text. Nothing if it has a union of several types,
// a variant, or a decimal that we lack.
std::optional<Field> FieldOfAvro(const AvroType& field);

// Decodes Avro records into columns. Throws DamagedFile.
class AvroRows {
 public:
  // `record` must outlive it. Fields that are not wanted, or that FieldOfAvro refuses, are skipped.
  AvroRows(const AvroType& record, const std::function<bool(const Field&)>& wanted);

  const Schema& schema() const { return root_->type; }
  void Add(std::string_view datum);
  // The rows since the last call.
  RowBatch Take() { return rows_.Take(); }

 private:
  const AvroType& record_;
  std::vector<bool> is_wanted_;
  std::unique_ptr<Field> root_;
  ColumnBuilder rows_;
};

}  // namespace lakefeed
