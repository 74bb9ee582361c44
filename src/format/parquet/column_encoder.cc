#include "format/parquet/column_encoder.h"

#include <bit>
#include <cmath>
#include <ranges>

#include "base/units.h"
#include "format/arrow_util.h"
#include "format/parquet/rle.h"

namespace lakefeed {
namespace {

// Small enough to stay in the processor's cache between filling and compressing.
constexpr size_t kPageBytes = 256 * kKiB;
constexpr size_t kPageSlotsMax = 131'072;

constexpr size_t kDictionaryBytesMax = 2 * kMiB;
constexpr size_t kDictionaryEntriesMax = 65'536;
constexpr size_t kDictionaryTrialValues = 1024;

// parquet.thrift's numbers.
enum Encoding : uint8_t { kPlain = 0, kRle = 3, kRleDictionary = 8 };
enum PageType : uint8_t { kDataPage = 0, kDictionaryPage = 2 };

size_t WidthOf(const Type& type) {
  switch (type.kind) {
    case TypeKind::kBool: return 1;
    case TypeKind::kInt8:
    case TypeKind::kInt16:
    case TypeKind::kInt32:
    case TypeKind::kDate:
    case TypeKind::kFloat: return 4;
    case TypeKind::kDecimal: return type.precision <= 9 ? 4 : 8;
    case TypeKind::kUuid:
    case TypeKind::kFixed: return type.fixed_bytes();
    default: return type.is_text() || type.kind == TypeKind::kBinary ? 0 : 8;
  }
}

bool IsFixedBytes(TypeKind kind) { return kind == TypeKind::kUuid || kind == TypeKind::kFixed; }

bool TakesDictionary(size_t width) { return width == 0 || width == 4 || width == 8; }

// Appends a PageHeader, in Thrift's compact protocol, and the compressed page. Returns their size uncompressed.
int64_t AppendPage(Buffer& out, PageCodec codec, PageType type, size_t count, Encoding encoding,
                   std::string_view page) {
  if (page.size() > INT32_MAX)
    throw Error(ErrorKind::kData, "one column of a few rows holds more than the 2 GiB that a Parquet page can");
  const std::string_view compressed = codec.Compress(page);
  const size_t start = out.size();
  const auto next_i32 = [&](size_t value) {
    out.Push(uint8_t{0x15});
    out.PushVarint(value << 1);
  };
  next_i32(type);
  next_i32(page.size());
  next_i32(compressed.size());
  out.Push(type == kDataPage ? uint8_t{0x2C} : uint8_t{0x4C});  // the struct in field 5 or 7
  next_i32(count);
  next_i32(encoding);
  if (type == kDataPage) {
    next_i32(kRle);
    next_i32(kRle);
  }
  out.Push(uint16_t{0});  // ends both structs
  const size_t header_bytes = out.size() - start;
  out.Append(compressed);
  return static_cast<int64_t>(header_bytes + page.size());
}

// Gives each slot's definition level and the indices of the values, and returns how many values and nulls there are.
// Nulls fall at random, so nothing here branches on one.
std::pair<size_t, size_t> FindValues(const arrow::ArrayData& array, Slots slots, Level defined, Level* definitions,
                                     int32_t* present) {
  const uint8_t* const valid = array.length > 0 && array.MayHaveNulls() ? array.buffers[0]->data() : nullptr;
  const int64_t offset = array.offset;
  size_t values = 0;
  size_t reached = 0;
  for (int64_t slot = 0; slot < slots.count; ++slot) {
    const int64_t index = slots.IndexAt(slot);
    const int reaches = index >= 0 ? 1 : 0;
    const int is_valid = valid == nullptr ? 1 : int{BitAt(valid, offset + (index & -reaches))};
    const int above = slots.index == nullptr ? 0 : slots.definition[slot] & (reaches - 1);
    definitions[slot] = static_cast<Level>(above | ((defined - 1 + is_valid) & -reaches));
    present[values] = static_cast<int32_t>(index);
    values += reaches & is_valid;
    reached += reaches;
  }
  return {values, reached - values};
}

template <typename Stored, typename Held, typename Indices>
void Gather(Buffer& out, const arrow::ArrayData& array, const Indices& indices) {
  const char* const from = array.GetValues<char>(1, array.offset * static_cast<int64_t>(sizeof(Held)));
  auto* to = reinterpret_cast<Stored*>(out.Extend(indices.size() * sizeof(Stored)));
  for (const int64_t index : indices) *to++ = static_cast<Stored>(Load<Held>(from + index * sizeof(Held)));
}

template <typename Indices>
void GatherBytes(Buffer& out, const arrow::ArrayData& array, const Indices& indices) {
  constexpr int32_t kStride = 32;
  const auto* const offsets = array.GetValues<int32_t>(1);
  const char* const bytes = array.GetValues<char>(2, 0);
  // The indices ascend, so this bounds the total, and strides may overshoot up to the last value.
  const int32_t end = offsets[indices.back() + 1];
  char* const start = out.Room(end - offsets[indices.front()] + 4 * indices.size());
  char* to = start;
  for (const int64_t index : indices) {
    const int32_t from = offsets[index];
    const int32_t size = offsets[index + 1] - from;
    std::memcpy(to, &size, 4);
    if (size <= kStride && from + kStride <= end) {
      std::memcpy(to + 4, bytes + from, kStride);
    } else if (size > 0) {
      std::memcpy(to + 4, bytes + from, size);
    }
    to += 4 + size;
  }
  out.Advance(to - start);
}

template <typename T>
void BoundIntegers(std::string_view plain, ColumnStats& stats) {
  const auto [low, high] =
      std::ranges::minmax(std::span(reinterpret_cast<const T*>(plain.data()), plain.size() / sizeof(T)));
  stats.Widen(Int128{low}, Int128{high});
}

template <typename T>
void BoundReals(std::string_view plain, ColumnStats& stats) {
  T low = INFINITY;
  T high = -INFINITY;
  for (const T value : std::span(reinterpret_cast<const T*>(plain.data()), plain.size() / sizeof(T))) {
    low = value < low ? value : low;
    high = value > high ? value : high;
    stats.nans += std::isnan(value) ? 1 : 0;
  }
  if (low <= high) stats.Widen(double{low}, double{high});
}

void BoundBytes(std::string_view plain, ColumnStats& stats) {
  // Most comparisons are decided by the first eight bytes.
  const auto head_of = [](std::string_view value) {
    const uint64_t head = std::byteswap(Load<uint64_t>(value.data()));
    return value.size() >= 8 ? head : head & ~(~uint64_t{0} >> 8 * value.size());
  };
  std::string_view low(plain.data() + 4, Load<uint32_t>(plain.data()));
  std::string_view high = low;
  uint64_t low_head = head_of(low);
  uint64_t high_head = low_head;
  for (const char* at = plain.begin(); at < plain.end();) {
    const std::string_view value(at + 4, Load<uint32_t>(at));
    const uint64_t head = head_of(value);
    if (head <= low_head && value < low) std::tie(low, low_head) = std::pair(value, head);
    if (head >= high_head && value > high) std::tie(high, high_head) = std::pair(value, head);
    at = value.end();
  }
  stats.Widen(std::string(low), std::string(high));
}

void BoundWideDecimals(std::string_view plain, size_t width, ColumnStats& stats) {
  for (const char* at = plain.begin(); at < plain.end(); at += width) {
    const Int128 value = std::byteswap(Load<Int128>(at)) >> 8 * (16 - width);
    stats.Widen(value, value);
  }
}

}  // namespace

size_t DecimalBytes(const Type& type, NarrowDecimals narrow) {
  if (type.kind != TypeKind::kDecimal || (type.precision <= 18 && narrow == NarrowDecimals::kIntegers)) return 0;
  return static_cast<size_t>(std::ceil((type.precision * std::log2(10.0) + 1) / 8));
}

void AppendWideDecimal(Buffer& out, Int128 value, size_t width) {
  const Int128 big_endian = std::byteswap(value << 8 * (16 - width));
  std::memcpy(out.Extend(width), &big_endian, sizeof(big_endian));
}

ColumnEncoder::ColumnEncoder(const Field& field, Level definition_max, Level repetition_max, PageCodec codec,
                             NarrowDecimals decimals)
    : kind_(field.type.kind),
      is_wide_decimal_(DecimalBytes(field.type, decimals) > 0),
      width_(is_wide_decimal_ ? DecimalBytes(field.type, decimals) : WidthOf(field.type)),
      nullable_(field.nullable),
      definition_max_(definition_max),
      repetition_max_(repetition_max),
      codec_(codec),
      dictionary_(width_),
      dictionary_open_(TakesDictionary(width_)) {}

void ColumnEncoder::Append(const arrow::ArrayData& array, const Slots& slots) {
  const auto count = static_cast<size_t>(slots.count);
  if (repetition_max_ > 0)
    repetitions_.Append({reinterpret_cast<const char*>(slots.repetition), count * sizeof(Level)});
  const auto define = [&](size_t more) { return reinterpret_cast<Level*>(definitions_.Extend(more * sizeof(Level))); };
  if (slots.index == nullptr && !array.MayHaveNulls()) {
    if (!definitions_.empty()) std::fill_n(define(count), count, definition_max_);
    AppendDenseValues(array, slots.first, slots.count);
    value_count_ += count;
  } else {
    if (definitions_.empty()) std::fill_n(define(slot_count_), slot_count_, definition_max_);
    Level* const definitions = define(count);
    thread_local Buffer scratch;
    auto* const present = reinterpret_cast<int32_t*>(scratch.Room(count * sizeof(int32_t)));
    const auto [found, nulls] = FindValues(array, slots, definition_max_, definitions, present);
    Require(nullable_ || nulls == 0, "a required column has no nulls");
    if (found > 0) AppendValues(array, std::span<const int32_t>(present, found));
    value_count_ += found;
  }
  slot_count_ += count;
  if (values_.size() >= kPageBytes || slot_count_ >= kPageSlotsMax) FlushPage(false);
}

void ColumnEncoder::AppendDenseValues(const arrow::ArrayData& array, int64_t first, int64_t count) {
  if (count > 0)
    AppendValues(array, std::views::iota(static_cast<int32_t>(first), static_cast<int32_t>(first + count)));
}

template <typename Indices>
void ColumnEncoder::AppendValues(const arrow::ArrayData& array, const Indices& indices) {
  if (width_ == 0) {
    GatherBytes(values_, array, indices);
  } else if (kind_ == TypeKind::kBool) {
    const auto* const bits = array.GetValues<uint8_t>(1, 0);
    char* to = values_.Extend(indices.size());
    for (const int64_t index : indices) *to++ = static_cast<char>(BitAt(bits, array.offset + index));
  } else if (kind_ == TypeKind::kInt8) {
    Gather<int32_t, int8_t>(values_, array, indices);
  } else if (kind_ == TypeKind::kInt16) {
    Gather<int32_t, int16_t>(values_, array, indices);
  } else if (IsFixedBytes(kind_)) {
    for (const int64_t index : indices)
      values_.Append({array.GetValues<char>(1, (array.offset + index) * static_cast<int64_t>(width_)), width_});
  } else if (kind_ != TypeKind::kDecimal) {
    (width_ == 4 ? Gather<int32_t, int32_t, Indices> : Gather<int64_t, int64_t, Indices>)(values_, array, indices);
  } else if (!is_wide_decimal_) {
    (width_ == 4 ? Gather<int32_t, Int128, Indices> : Gather<int64_t, Int128, Indices>)(values_, array, indices);
  } else {
    const char* const from = array.GetValues<char>(1, 16 * array.offset);
    for (const int64_t index : indices) AppendWideDecimal(values_, Load<Int128>(from + 16 * index), width_);
  }
}

void ColumnEncoder::FlushPage(bool is_last) {
  if (slot_count_ == 0) return;
  thread_local Buffer page;
  page.Clear();
  AppendLevels(repetitions_, repetition_max_, page);
  AppendLevels(definitions_, definition_max_, page);
  const bool coded = dictionary_open_ && value_count_ > 0 && EncodeWithDictionary(is_last, page);
  if (!coded) UpdateBounds(values_.view());
  if (kind_ == TypeKind::kBool) {
    std::memset(values_.Room(8), 0, 8);
    // The multiplication gathers the low bit of each of eight bytes into the top byte.
    for (size_t i = 0; i < value_count_; i += 8)
      page.Push(static_cast<uint8_t>(Load<uint64_t>(values_.data() + i) * 0x0102040810204080 >> 56));
  } else if (!coded) {
    page.Append(values_.view());
  }
  chunk_.plain_bytes +=
      AppendPage(pages_, codec_, kDataPage, slot_count_, coded ? kRleDictionary : kPlain, page.view());
  ++(coded ? chunk_.dictionary_coded_pages : chunk_.plain_pages);
  chunk_.stats.values += static_cast<int64_t>(value_count_);
  chunk_.stats.nulls += static_cast<int64_t>(slot_count_ - value_count_);
  for (Buffer* buffer : {&values_, &definitions_, &repetitions_}) buffer->Clear();
  slot_count_ = value_count_ = 0;
}

// A dictionary is tried on a chunk's first page, and kept while values repeat enough to pay for it.
bool ColumnEncoder::EncodeWithDictionary(bool is_last, Buffer& page) {
  thread_local Buffer scratch;
  auto* const indices = reinterpret_cast<uint32_t*>(scratch.Room(value_count_ * sizeof(uint32_t)));
  const bool is_first = chunk_.dictionary_coded_pages == 0;
  std::string_view plain = values_.view();
  size_t done = 0;
  for (const size_t count : {is_first ? std::min(value_count_, kDictionaryTrialValues) : 0, value_count_}) {
    dictionary_.Encode(plain, count - done, indices + done);
    done = count;
    if (!is_first) continue;
    // n draws from N distinct values repeat about n * n / 2N times.
    const size_t repeats = done - dictionary_.size();
    const bool pays =
        is_last && done == value_count_ ? 2 * repeats >= done : 4 * repeats * kDictionaryEntriesMax > done * done;
    if (!pays) {
      dictionary_ = Dictionary(width_);
      dictionary_open_ = false;
      return false;
    }
  }
  // The dictionary holds NaN once, so it cannot count them.
  if (kind_ == TypeKind::kFloat || kind_ == TypeKind::kDouble) UpdateBounds(values_.view());
  const int bit_width = std::max(std::bit_width(dictionary_.size() - 1), 1);
  page.Push(static_cast<uint8_t>(bit_width));
  AppendRle<uint32_t>(page, {indices, value_count_}, bit_width);
  dictionary_open_ = dictionary_.size() <= kDictionaryEntriesMax && dictionary_.plain().size() <= kDictionaryBytesMax;
  return true;
}

void ColumnEncoder::AppendLevels(const Buffer& levels, Level level_max, Buffer& page) const {
  if (level_max == 0) return;
  const size_t start = page.size();
  page.Push(uint32_t{0});
  if (levels.empty()) {
    AppendRun(page, level_max, slot_count_, std::bit_width(level_max));
  } else {
    AppendRle<Level>(page, {levels.as<Level>(), slot_count_}, std::bit_width(level_max));
  }
  const auto size = static_cast<uint32_t>(page.size() - start - 4);
  std::memcpy(page.data() + start, &size, sizeof(size));
}

void ColumnEncoder::UpdateBounds(std::string_view plain) {
  // Engines disagree on the order of UUIDs.
  if (plain.empty() || IsFixedBytes(kind_)) return;
  ColumnStats& stats = chunk_.stats;
  if (kind_ == TypeKind::kFloat || kind_ == TypeKind::kDouble) {
    (width_ == 4 ? BoundReals<float> : BoundReals<double>)(plain, stats);
  } else if (width_ == 0) {
    BoundBytes(plain, stats);
  } else if (is_wide_decimal_) {
    BoundWideDecimals(plain, width_, stats);
  } else {
    (width_ == 1 ? BoundIntegers<uint8_t> : (width_ == 4 ? BoundIntegers<int32_t> : BoundIntegers<int64_t>))(plain,
                                                                                                             stats);
  }
}

ColumnChunk ColumnEncoder::Finish(const std::function<void(std::string_view)>& write) {
  FlushPage(true);
  if (chunk_.dictionary_coded_pages > 0) {
    if (kind_ != TypeKind::kFloat && kind_ != TypeKind::kDouble) UpdateBounds(dictionary_.plain());
    Buffer page;
    chunk_.plain_bytes += AppendPage(page, codec_, kDictionaryPage, dictionary_.size(), kPlain, dictionary_.plain());
    chunk_.dictionary_bytes = std::ssize(page);
    write(page.view());
  }
  write(pages_.view());
  chunk_.stored_bytes = chunk_.dictionary_bytes + std::ssize(pages_);
  pages_.Clear();
  dictionary_ = Dictionary(width_);
  dictionary_open_ = TakesDictionary(width_);
  return std::exchange(chunk_, {});
}

size_t ColumnEncoder::memory_bytes() const {
  return values_.capacity() + definitions_.capacity() + repetitions_.capacity() + pages_.capacity() +
         dictionary_.memory_bytes();
}

void ColumnEncoder::ReleaseMemory() {
  for (Buffer* buffer : {&values_, &definitions_, &repetitions_, &pages_}) buffer->Release();
}

}  // namespace lakefeed
