#pragma once

#include <functional>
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
  // Iceberg's, beside identity and day. Its times are counted from 1970.
  kYears,
  kMonths,
  kHours,
  kBucket,
  kTruncate,
  kVoid,
};

// One entry of `partition_by`.
struct PartitionField {
  Transform transform = Transform::kIdentity;
  std::string column;  // a name, or a dotted path into structs
  int width = 0;       // of bucket and truncate

  // "plan", "geo.country", "day(ts)" or "bucket(16, id)". Throws kConfig.
  static PartitionField Parse(std::string_view text);
  // The same for each item, after joining those that a list's commas cut apart.
  static std::vector<PartitionField> ParseAll(const std::vector<std::string>& items);
  std::string_view TransformName() const;
  // As Parse reads it.
  std::string ToString() const;
  // As FindPath. Throws kConfig unless there is such a field, and the transform applies to it.
  std::vector<size_t> SourceIn(const Schema& schema) const;
};

// A column that is computed from another.
struct DerivedColumn {
  size_t column;
  Transform transform;
  std::vector<size_t> source;  // the index of a column, then of members
  int width = 0;
  // If set, gives the value in place of the transform, also for null. Thread-safe.
  std::function<Scalar(const Scalar&)> compute = nullptr;
};

// The indices that lead to a column or struct member; empty if there is none. A name that holds dots
// comes before a path.
std::vector<size_t> FindPath(const Schema& schema, std::string_view dotted);
const Field& FieldAt(const Schema& schema, const std::vector<size_t>& path);

// What the transform gives for this type, or nothing if it does not apply.
std::optional<Type> ResultType(Transform transform, const Type& source);
// The transform must apply to the type.
Scalar ApplyTransform(Transform transform, int width, const Type& source, const Scalar& value);
Array Derive(const DerivedColumn& derived, const Schema& schema, const RowBatch& rows);

std::string EscapeAsHive(std::string_view text);
// "name=value", escaped as Hive does. A value too long for a folder's name is cut, and told apart by a hash.
std::string PartitionFolder(std::string_view name, const std::optional<std::string>& value);

inline constexpr std::string_view kNullPartition = "__HIVE_DEFAULT_PARTITION__";

}  // namespace lakefeed
