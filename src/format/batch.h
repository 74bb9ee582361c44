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
// Gives the next batch, or null at the end. Each batch owns its memory.
using BatchStream = std::function<RowBatch()>;

std::shared_ptr<arrow::DataType> ToArrow(const Type& type);

int64_t LengthOf(const Array& array);
bool IsNullIn(const Array& array, int64_t row);
// A struct's member, cut to the struct's own range.
Array ChildOf(const Array& parent, size_t index);
Array Slice(const Array& array, int64_t offset, int64_t length);
RowBatch MakeBatch(std::vector<Array> columns, int64_t rows);
RowBatch ColumnsOf(const RowBatch& rows, const std::vector<size_t>& columns);
RowBatch WithColumn(const RowBatch& rows, const Array& last);
// The given rows, in the given order.
Array TakeRows(const Array& array, const std::vector<int32_t>& rows);

// Batches of one schema as one, in memory of its own.
RowBatch Concatenate(const std::vector<RowBatch>& batches);
int64_t MemoryBytesOf(const Array& array);

// `type` must not be nested.
Scalar ScalarAt(const Array& array, const Type& type, int64_t row);
Array ArrayOf(const Type& type, const std::vector<Scalar>& values);
// `rows` times the same value, as Field::fallback describes it.
Array Repeat(const Type& type, const Scalar& value, int64_t rows);
// Appends bytes that tell this value from every other of its type.
void AppendKey(std::string& key, const Scalar& value);
// As JSON spells the value, less quotes and escapes: ISO 8601 times, base64 for binary. Null is empty.
std::string ScalarText(const Scalar& value, const Type& type);

}  // namespace lakefeed
