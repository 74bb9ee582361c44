#include "format/row_hash.h"

#include <xxhash.h>

#include <bit>

#include "format/arrow_util.h"

namespace lakefeed {
namespace {

uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
  bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
  return bits ^ bits >> 32;
}

// The two halves take a value in different ways, so they collide independently.
void Absorb(RowHash& hash, RowHash value) {
  hash.low = Scramble((hash.low + 0x9E3779B97F4A7C15) ^ value.low);
  hash.high = Scramble(std::rotl(hash.high, 23) + value.high * 0xA0761D6478BD642F + 1);
}

// No number of up to 64 bits gives this, since each of those has equal halves.
constexpr RowHash kNullCell = {0x243F6A8885A308D3, 0x13198A2E03707344};

template <typename CellOf>
void AbsorbCells(const arrow::ArrayData& column, std::vector<RowHash>& hashes, const CellOf& cell_of) {
  for (int64_t row = 0; row < column.length; ++row)
    Absorb(hashes[row], IsNullAt(column, row) ? kNullCell : cell_of(row));
}

template <typename Word>
void AbsorbWords(const arrow::ArrayData& column, std::vector<RowHash>& hashes) {
  const auto* const words = column.GetValues<Word>(1);
  AbsorbCells(column, hashes, [&](int64_t row) { return RowHash{words[row], words[row]}; });
}

RowHash HashOfBytes(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

void AbsorbColumn(const Array& column, std::vector<RowHash>& hashes);

void AbsorbLists(const arrow::ArrayData& lists, std::vector<RowHash>& hashes) {
  const auto* const offsets = lists.GetValues<int32_t>(1);
  std::vector<RowHash> items(offsets[lists.length] - offsets[0]);
  AbsorbColumn(Slice(lists.child_data[0], offsets[0], std::ssize(items)), items);
  AbsorbCells(lists, hashes, [&](int64_t row) {
    RowHash list;
    for (int32_t item = offsets[row]; item < offsets[row + 1]; ++item) Absorb(list, items[item - offsets[0]]);
    return list;
  });
}

void AbsorbColumn(const Array& column, std::vector<RowHash>& hashes) {
  const arrow::ArrayData& data = *column;
  if (data.length == 0) return;
  switch (data.type->id()) {
    case arrow::Type::NA: return AbsorbCells(data, hashes, [](int64_t) { return kNullCell; });
    case arrow::Type::BOOL:
      return AbsorbCells(data, hashes, [&](int64_t row) {
        const uint64_t bit = BitAt(data.buffers[1]->data(), data.offset + row) ? 1 : 0;
        return RowHash{bit, bit};
      });
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return AbsorbCells(data, hashes, [&](int64_t row) { return HashOfBytes(BytesAt(data, row)); });
    case arrow::Type::STRUCT: {
      const std::vector<RowHash> members = HashRows(column);
      return AbsorbCells(data, hashes, [&](int64_t row) { return members[row]; });
    }
    case arrow::Type::LIST:
    case arrow::Type::MAP: return AbsorbLists(data, hashes);
    default: break;
  }
  const int64_t width = data.type->byte_width();
  if (width == sizeof(uint64_t) && data.type->id() != arrow::Type::FIXED_SIZE_BINARY)
    return AbsorbWords<uint64_t>(data, hashes);
  if (width == sizeof(uint32_t) && data.type->id() != arrow::Type::FIXED_SIZE_BINARY)
    return AbsorbWords<uint32_t>(data, hashes);
  const char* const values = data.GetValues<char>(1, data.offset * width);
  AbsorbCells(data, hashes,
              [&](int64_t row) { return HashOfBytes({values + row * width, static_cast<size_t>(width)}); });
}

}  // namespace

std::vector<RowHash> HashRows(const RowBatch& rows) {
  std::vector<RowHash> hashes(rows->length);
  for (size_t i = 0; i < rows->child_data.size(); ++i) AbsorbColumn(ChildOf(rows, i), hashes);
  return hashes;
}

}  // namespace lakefeed
