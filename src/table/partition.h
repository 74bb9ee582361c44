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
  // The next four are found only in tables that other engines made.
  kDayText,  // "2026-01-31"
  kMonthOfYear,
  kDayOfMonth,
  kHourOfDay,
  // The rest are Iceberg's, which also has kIdentity and kDay. Its years, months and hours are counted from 1970.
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
  int width = 0;       // the number of buckets, or the width to truncate to; otherwise 0

  // Parses text such as "plan", "geo.country", "day(ts)" or "bucket(16, id)". Throws kConfig.
  static PartitionField Parse(std::string_view text);
  // Parses each item of a list. First rejoins items that were split at a comma inside parentheses. Throws kConfig.
  static std::vector<PartitionField> ParseAll(const std::vector<std::string>& items);
  std::string_view TransformName() const;
  // Spells the field in the form that Parse reads.
  std::string ToString() const;
  // The indices that lead to `column` in `schema`. Throws kConfig unless there is such a field, and the transform
  // applies to its type.
  std::vector<size_t> SourceIn(const Schema& schema) const;
};

// A column that is computed from another.
struct DerivedColumn {
  size_t column;  // the index of the computed column
  Transform transform;
  std::vector<size_t> source;  // the index of the source column, and then of struct members within it
  int width = 0;               // the number of buckets, or the width to truncate to
  // If set, computes the value in place of the transform, and is called for null too. Thread-safe.
  std::function<Scalar(const Scalar&)> compute = nullptr;
};

// The indices that lead to a column or struct member; empty if there is none. A column whose own name holds dots takes
// precedence over a path with the same spelling.
std::vector<size_t> FindPath(const Schema& schema, std::string_view dotted);
// The field that a path of indices leads to. The path must be valid and not empty.
const Field& FieldAt(const Schema& schema, const std::vector<size_t>& path);

// The type that the transform gives for a source type, or nothing if it does not apply to that type.
std::optional<Type> ResultType(Transform transform, const Type& source);
// Transforms one value; null stays null. The transform must apply to the type `source`.
Scalar ApplyTransform(Transform transform, int width, const Type& source, const Scalar& value);
// Computes a derived column for `rows`, whose columns are those of `schema`.
Array Derive(const DerivedColumn& derived, const Schema& schema, const RowBatch& rows);

// Percent-encodes the characters that Hive escapes in the name of a partition's folder.
std::string EscapeAsHive(std::string_view text);
// Returns "name=value", escaped as Hive does. A result that is too long for a folder's name is cut, and ends in a hash
// that keeps it unique.
std::string PartitionFolder(std::string_view name, const std::optional<std::string>& value);

// Stands for null in the name of a partition's folder.
inline constexpr std::string_view kNullPartition = "__HIVE_DEFAULT_PARTITION__";

}  // namespace lakefeed
