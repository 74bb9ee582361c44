#pragma once

// For source files that call Arrow. Heavy: no other header includes it.

#include <arrow/array/data.h>
#include <arrow/result.h>
#include <arrow/type.h>

#include "base/error.h"

namespace lakefeed {

// For calls that can fail only through a fault of ours, or for lack of memory.
inline void Check(const arrow::Status& status) {
  if (status.IsOutOfMemory()) throw std::bad_alloc();
  if (!status.ok()) throw Error(ErrorKind::kBug, "internal error, please report it: {}", status.ToString());
}

template <typename T>
T Check(arrow::Result<T> result) {
  Check(result.status());
  return std::move(result).ValueUnsafe();
}

// Gives a nested array another type, and returns the array whose children are its members: itself, or a map's
// entries. Those two become copies, so the caller may change the members.
inline arrow::ArrayData& Relabel(std::shared_ptr<arrow::ArrayData>& nested, std::shared_ptr<arrow::DataType> type) {
  nested = nested->Copy();
  nested->type = std::move(type);
  if (nested->type->id() != arrow::Type::MAP) return *nested;
  arrow::ArrayData& entries = *(nested->child_data[0] = nested->child_data[0]->Copy());
  entries.type = nested->type->field(0)->type();
  return entries;
}

inline bool BitAt(const uint8_t* bits, int64_t index) { return (bits[index >> 3] >> (index & 7) & 1) != 0; }

inline bool IsNullAt(const arrow::ArrayData& array, int64_t row) {
  if (array.buffers[0]) return !BitAt(array.buffers[0]->data(), array.offset + row);
  return array.type->id() == arrow::Type::NA;
}

// The bytes of a string or binary value.
inline std::string_view BytesAt(const arrow::ArrayData& array, int64_t row) {
  const auto* const offsets = array.GetValues<int32_t>(1);
  return {array.GetValues<char>(2, 0) + offsets[row], static_cast<size_t>(offsets[row + 1] - offsets[row])};
}

}  // namespace lakefeed
