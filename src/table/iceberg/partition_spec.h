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

// One field of a partition spec.
struct SpecField {
  int id = 0;
  std::string name;
  int source_id = 0;
  std::string transform_name;
  // Unset if lakefeed does not know the transform, or its source's type. `source_type` and `type` are then meaningless.
  std::optional<Transform> transform;
  int width = 0;  // the number of buckets, or the width to truncate to
  Type source_type;
  Type type;

  // Spells a partition value, which must not be null, for a folder's name: "2026-01" for a month.
  std::string Text(const Scalar& value) const;
  // Whether rows whose partition values lie in `range` may meet a test of the source column.
  bool MayHold(const Filter& test, const ValueRange& range) const;
};

struct PartitionSpec {
  int id = 0;
  std::vector<SpecField> fields;

  // True if the spec has no fields, or only void ones.
  bool is_unpartitioned() const;
};

// Finds fields by id: in the schema that is being read or written, or else in the newest of the table's schemas that
// has them.
class FieldFinder {
 public:
  FieldFinder(const Metadata& metadata, Schema in_use);
  // The column that holds the field, cut down as by PathToField; nothing if no schema has such a field.
  std::optional<Field> Find(int id) const;

 private:
  std::vector<Schema> schemas_;
};

// Parses one entry of the metadata's `partition-specs`. An unknown transform is no error: see SpecField::transform.
PartitionSpec ReadSpec(const Json& stored, const FieldFinder& finder);

// The `fields` of a new partition spec for `partition_by`. Throws kConfig if a column is missing, or Iceberg does not
// allow its transform.
Json NewSpecFields(const std::vector<PartitionField>& partition_by, const Schema& schema);

}  // namespace lakefeed::iceberg
