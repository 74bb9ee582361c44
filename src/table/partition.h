#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/batch.h"

namespace lakefeed {

// How a partition value follows from a column. Times are taken in UTC.
enum class Transform : uint8_t {
  kIdentity,
  kYear,   // 2026
  kMonth,  // "2026-01"
  kDay,    // a date
  kHour,   // "2026-01-31-09"
  // Found only in tables that others made.
  kDayText,  // "2026-01-31"
  kMonthOfYear,
  kDayOfMonth,
  kHourOfDay,
};

// One entry of `partition_by`.
struct PartitionField {
  Transform transform = Transform::kIdentity;
  std::string column;  // a name, or a dotted path into structs

  // "plan", "geo.country" or "day(ts)". Throws kConfig.
  static PartitionField Parse(std::string_view text);
  std::string_view TransformName() const;
};

// A column that is computed from another.
struct DerivedColumn {
  size_t column;
  Transform transform;
  std::vector<size_t> source;  // the index of a column, then of members
};

// The indices that lead to a column or struct member; empty if there is none. A name that holds dots
// comes before a path.
std::vector<size_t> FindPath(const Schema& schema, std::string_view dotted);
const Field& FieldAt(const Schema& schema, const std::vector<size_t>& path);

// What the transform gives for this type, or nothing if it does not apply.
std::optional<Type> ResultType(Transform transform, const Type& source);
Array Derive(const DerivedColumn& derived, const Schema& schema, const RowBatch& rows);

// "name=value", escaped as Hive does. A value too long for a folder's name is cut, and told apart by a hash.
std::string PartitionFolder(std::string_view name, const std::optional<std::string>& value);

inline constexpr std::string_view kNullPartition = "__HIVE_DEFAULT_PARTITION__";

}  // namespace lakefeed
