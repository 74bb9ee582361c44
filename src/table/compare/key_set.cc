#include "table/compare/key_set.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace lakefeed {
namespace {

constexpr size_t kListedValuesMax = 100'000;

// Other types have no statistics, or have values such as NaN that the statistics leave out.
bool HasBounds(const Type& type) { return !type.is_nested() && !type.is_real(); }

}  // namespace

void ValueList::Add(const Array& values) {
  for (int64_t row = 0; HasBounds(type_) && row < LengthOf(values); ++row) {
    Scalar value = ScalarAt(values, type_, row);
    has_null_ |= IsNull(value);
    if (!IsNull(value) && (values_.empty() || values_.back() != value)) values_.push_back(std::move(value));
  }
  if (values_.size() > 2 * kListedValuesMax) Shrink();
}

void ValueList::Shrink() {
  if (!has_only_ends_) {
    if (!std::ranges::is_sorted(values_)) std::ranges::sort(values_);
    values_.erase(std::ranges::unique(values_).begin(), values_.end());
  }
  has_only_ends_ |= values_.size() > kListedValuesMax;
  if (!has_only_ends_) return;
  auto [least, greatest] = std::ranges::minmax(values_);
  values_ = {std::move(least), std::move(greatest)};
}

Filter ValueList::ToFilter(size_t column) {
  if (!HasBounds(type_)) return {};
  Shrink();
  Filter any{.op = Filter::Op::kAny};
  if (has_null_) any.parts.push_back({Filter::Op::kIsNull, column});
  if (values_.empty()) return any;
  any.parts.push_back(
      {.parts = {{Filter::Op::kAtLeast, column, values_.front()}, {Filter::Op::kAtMost, column, values_.back()}}});
  if (!has_only_ends_) {
    any.parts.back().parts.push_back(
        {.op = Filter::Op::kIn, .column = column, .among = std::make_shared<const std::vector<Scalar>>(values_)});
  }
  return any;
}

KeySet::KeySet(Schema columns) : columns_(std::move(columns)) {
  for (const Field& column : columns_.fields) values_.emplace_back(column.type);
}

void KeySet::Add(const RowBatch& keys) {
  hashes_.append_range(HashRows(keys));
  for (size_t i = 0; i < values_.size(); ++i) values_[i].Add(ChildOf(keys, i));
}

void KeySet::Seal() {
  for (ValueList& values : std::exchange(values_, {})) filters_.push_back(values.ToFilter(0));
  std::ranges::sort(hashes_);
  may_have_.resize(std::bit_ceil(32 * hashes_.size() + 1));
  for (const RowHash& hash : hashes_) may_have_[hash.high & (may_have_.size() - 1)] = true;
}

std::vector<int32_t> KeySet::Find(const RowBatch& keys) const {
  std::vector<int32_t> found;
  for (int32_t row = 0; const RowHash& hash : HashRows(keys)) {
    if (may_have_[hash.high & (may_have_.size() - 1)] && std::ranges::binary_search(hashes_, hash))
      found.push_back(row);
    ++row;
  }
  return found;
}

Filter OnColumn(Filter filter, size_t column) {
  filter.column = column;
  for (Filter& part : filter.parts) part = OnColumn(std::move(part), column);
  return filter;
}

}  // namespace lakefeed
