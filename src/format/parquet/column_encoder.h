#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/buffer.h"
#include "format/batch.h"
#include "format/column_stats.h"
#include "format/parquet/dictionary.h"
#include "format/parquet/page_codec.h"

namespace lakefeed {

// A Parquet definition level or repetition level.
using Level = uint16_t;

// The entries that some rows have in one Parquet column: a slot for each value, and for each null or empty list at a
// level above the column.
struct Slots {
  int64_t count = 0;
  const Level* repetition = nullptr;  // null outside lists
  // `index` has each slot's index in the column's array, or -1 if the slot ended at a level above, which `definition`
  // then gives. The two pointers are null if every slot reaches the array, at consecutive indices from `first`.
  const int32_t* index = nullptr;
  const Level* definition = nullptr;
  int64_t first = 0;

  int64_t IndexAt(int64_t slot) const { return index == nullptr ? first + slot : index[slot]; }
};

// One column's part of a row group, as the footer needs it.
struct ColumnChunk {
  int64_t dictionary_bytes = 0;  // the stored size of the dictionary page, which comes first
  int64_t stored_bytes = 0;      // the size in the file
  int64_t plain_bytes = 0;       // the size before compression
  int dictionary_coded_pages = 0;
  int plain_pages = 0;
  ColumnStats stats;
};

// How a file holds decimals of up to 18 digits. Wider ones are always bytes.
enum class NarrowDecimals : uint8_t { kIntegers, kBytes };

// The length of a decimal's values if they are stored as bytes; else 0.
size_t DecimalBytes(const Type& type, NarrowDecimals narrow);
// Appends a decimal's unscaled value in `width` bytes, big-endian.
void AppendWideDecimal(Buffer& out, Int128 value, size_t width);

// Encodes one leaf column into compressed pages. Values wait in plain encoding until they fill a page,
// so a column with few of them costs little more than their bytes.
class ColumnEncoder {
 public:
  ColumnEncoder(const Field& field, Level definition_max, Level repetition_max, PageCodec codec,
                NarrowDecimals decimals);

  // Appends the values of `array` that `slots` select. The slots must cover whole rows.
  void Append(const arrow::ArrayData& array, const Slots& slots);
  // Passes the chunk's bytes to `write`, returns its description for the footer, and starts another chunk.
  ColumnChunk Finish(const std::function<void(std::string_view)>& write);

  // The size of the chunk's pages that are already compressed.
  size_t stored_bytes() const { return pages_.size(); }
  // Bytes that are yet to be compressed.
  size_t pending_bytes() const { return values_.size() + dictionary_.plain().size(); }
  size_t memory_bytes() const;
  // Frees the buffers that are kept for reuse. Call only between chunks.
  void ReleaseMemory();

 private:
  template <typename Indices>
  void AppendValues(const arrow::ArrayData& array, const Indices& indices);
  void AppendDenseValues(const arrow::ArrayData& array, int64_t first, int64_t count);
  void FlushPage(bool is_last);
  bool EncodeWithDictionary(bool is_last, Buffer& page);
  void AppendLevels(const Buffer& levels, Level level_max, Buffer& page) const;
  void UpdateBounds(std::string_view plain);

  TypeKind kind_;
  bool is_wide_decimal_;
  size_t width_;  // in `values_`, where a boolean takes a byte; 0 for byte arrays
  bool nullable_;
  Level definition_max_;
  Level repetition_max_;
  PageCodec codec_;

  // The page being filled.
  Buffer values_;
  Buffer definitions_;  // empty while every slot has a value
  Buffer repetitions_;
  size_t slot_count_ = 0;
  size_t value_count_ = 0;

  Dictionary dictionary_;
  bool dictionary_open_;
  Buffer pages_;
  ColumnChunk chunk_;
};

}  // namespace lakefeed
