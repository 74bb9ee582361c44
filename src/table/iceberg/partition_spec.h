#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "format/filter.h"
#include "table/partition.h"

namespace lakefeed::iceberg {

class Metadata;

inline constexpr int kFirstPartitionId = 1000;

struct SpecField {
  int id = 0;
  std::string name;
  int source_id = 0;
  std::string transform_name;
  // Nothing if we do not know the transform, or its source's type. The types are then meaningless.
  std::optional<Transform> transform;
  int width = 0;
  Type source_type;
  Type type;

  // A value that is not null, for the name of a folder: "2026-01" for a month.
  std::string Text(const Scalar& value) const;
  // Whether rows whose partition values lie in `range` may meet a test of the source column.
  bool MayHold(const Filter& test, const ValueRange& range) const;
};

struct PartitionSpec {
  int id = 0;
  std::vector<SpecField> fields;

  bool is_unpartitioned() const;
};

// Finds fields by id in the schema that is read or written, or else in the newest that has them.
class FieldFinder {
 public:
  FieldFinder(const Metadata& metadata, Schema in_use);
  // As PathToField.
  std::optional<Field> Find(int id) const;

 private:
  std::vector<Schema> schemas_;
};

PartitionSpec ReadSpec(const Json& stored, const FieldFinder& finder);

// The `fields` of the spec for a `partition_by`. Throws kConfig.
Json NewSpecFields(const std::vector<PartitionField>& partition_by, const Schema& schema);

}  // namespace lakefeed::iceberg
