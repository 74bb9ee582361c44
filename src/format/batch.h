#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "format/types.h"

namespace arrow {
struct ArrayData;
class DataType;
}  // namespace arrow

namespace lakefeed {

using Array = std::shared_ptr<arrow::ArrayData>;

// Rows as one Arrow struct array with no nulls, whose children are the columns of some Schema, by position.
// Its memory may belong to the producer, so a consumer that keeps rows past its call copies them.
using RowBatch = Array;
using BatchConsumer = std::function<void(const RowBatch&)>;
// A function that returns the next batch, or null at the end. Each batch owns its memory.
using BatchStream = std::function<RowBatch()>;

std::shared_ptr<arrow::DataType> ToArrow(const Type& type);

int64_t LengthOf(const Array& array);
bool IsNullIn(const Array& array, int64_t row);
// A struct's member, cut to the struct's own range.
Array ChildOf(const Array& parent, size_t index);
// `length` rows of an array from `offset`, sharing its memory.
Array Slice(const Array& array, int64_t offset, int64_t length);
RowBatch MakeBatch(std::vector<Array> columns, int64_t rows);
// A batch of the columns at these positions, sharing their memory.
RowBatch ColumnsOf(const RowBatch& rows, const std::vector<size_t>& columns);
// The batch with `last` added as its last column.
RowBatch WithColumn(const RowBatch& rows, const Array& last);
// Copies the rows at these indices, in this order. The indices are not checked.
Array TakeRows(const Array& array, const std::vector<int32_t>& rows);

// Joins batches of one schema into one, in memory of its own.
RowBatch Concatenate(const std::vector<RowBatch>& batches);
int64_t MemoryBytesOf(const Array& array);

// The value in one row of an array. `type` must not be nested.
Scalar ScalarAt(const Array& array, const Type& type, int64_t row);
Array ArrayOf(const Type& type, const std::vector<Scalar>& values);
// An array that holds `value` in each of `rows` rows. For a struct, `value` means what Field::fallback does.
Array Repeat(const Type& type, const Scalar& value, int64_t rows);
// Appends bytes that tell this value from every other of its type.
void AppendKey(std::string& key, const Scalar& value);
// A value as text, spelt as in JSON but without quotes and escapes: ISO 8601 for times, Base64 for binary. Null gives
// an empty string.
std::string ScalarText(const Scalar& value, const Type& type);

}  // namespace lakefeed
