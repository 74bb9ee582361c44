#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "format/column_stats.h"
#include "format/filter.h"

// What manifests say of the values in a file.
namespace lakefeed::iceberg {

class Metadata;

// Of one field. Any part may be missing.
struct Metric {
  std::optional<int64_t> bytes;
  std::optional<int64_t> values;  // with nulls and NaNs
  std::optional<int64_t> nulls;
  std::optional<int64_t> nans;
  std::optional<std::string> lower;
  std::optional<std::string> upper;

  ValueRange Range(const Type& type) const;
};

using Metrics = std::map<int, Metric>;  // by field id

// A lower or an upper bound. Zero is stored as -0.0 in the one and 0.0 in the other, so that both zeros lie within.
std::string EncodeBound(const Scalar& value, const Type& type, bool is_upper);
// Allows for a bound from before the type was promoted. Null if it cannot be of this type.
Scalar DecodeBound(std::string_view bytes, const Type& type);

// Gathers metrics as the table's `write.metadata.metrics` properties ask.
class MetricsPolicy {
 public:
  // Throws kConfig for a mode that we do not know.
  MetricsPolicy(const Metadata& metadata, const Schema& schema);

  // A bound may be loose or absent, and is never wrong: other engines drop rows by it.
  Metrics Gather(const Schema& schema, const ColumnStats& stats) const;

 private:
  // By field id, the length that bounds are cut to: 0 for counts alone. Fields without metrics are absent.
  std::map<int, size_t> lengths_;
};

}  // namespace lakefeed::iceberg
