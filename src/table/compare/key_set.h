#pragma once

#include <vector>

#include "format/filter.h"
#include "format/row_hash.h"

namespace lakefeed {

// Collects the values of one column, to skip the files and row groups that hold none of them.
class ValueList {
 public:
  explicit ValueList(Type type) : type_(std::move(type)) {}

  void Add(const Array& values);
  // A filter on `column` that each of the values meets. It passes everything if statistics say nothing of their type.
  Filter ToFilter(size_t column);

 private:
  void Shrink();

  Type type_;
  std::vector<Scalar> values_;
  bool has_null_ = false;
  bool has_only_ends_ = false;  // there were too many, so `values_` keeps the least and the greatest
};

// The keys of some rows, to find other rows that have them. Null matches null.
class KeySet {
 public:
  // About how much memory each key takes.
  static constexpr int64_t kKeyBytes = 48;

  // `columns` are those of the key.
  explicit KeySet(Schema columns);

  const Schema& columns() const { return columns_; }

  // Adds rows of the key's columns.
  void Add(const RowBatch& keys);
  // Ends the adding. After that the const methods are thread-safe.
  void Seal();

  // For each of the key's columns, a filter that its values meet. The filters name column 0.
  const std::vector<Filter>& filters() const { return filters_; }
  // The indices of the rows, which have the key's columns, whose keys are in the set.
  std::vector<int32_t> Find(const RowBatch& keys) const;

 private:
  Schema columns_;
  std::vector<ValueList> values_;
  std::vector<Filter> filters_;
  std::vector<RowHash> hashes_;  // sorted by Seal
  std::vector<bool> may_have_;   // by some bits of a hash, to spare most searches
};

// The filter with each of its tests put on `column`.
Filter OnColumn(Filter filter, size_t column);

}  // namespace lakefeed
