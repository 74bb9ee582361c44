#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/buffer.h"

namespace lakefeed {

// The distinct values of one column chunk. Values come and are kept in Parquet's plain encoding.
class Dictionary {
 public:
  // `width` is 4 or 8, or 0 for byte arrays.
  explicit Dictionary(size_t width) : width_(width) {}

  // Removes the first `count` values from `plain`, adds the new ones to the dictionary, and writes the index of each to
  // `indices`. Sixteen bytes after `plain` must be readable.
  void Encode(std::string_view& plain, size_t count, uint32_t* indices);

  uint32_t size() const { return size_; }
  // The distinct values in the order of their indices, as the dictionary page holds them.
  std::string_view plain() const { return plain_.view(); }
  size_t memory_bytes() const { return plain_.capacity() + slots_.capacity() * sizeof(Slot); }

 private:
  // Values of up to seven bytes, and numbers, are their own key. Longer ones have a hash and are compared.
  struct Slot {
    uint64_t key;
    uint32_t number = 0;  // the index plus one; 0 in a free slot
    uint32_t offset;      // in `plain_`
  };

  template <typename Equals>
  uint32_t IndexOf(uint64_t key, std::string_view plain_value, const Equals& equals);
  uint32_t Insert(Slot& slot, uint64_t key, std::string_view plain_value);
  void Rehash(int bits);
  size_t SlotOf(uint64_t key) const { return (key ^ key >> 29) * 0x9E3779B97F4A7C15 >> shift_; }

  size_t width_;
  uint32_t size_ = 0;
  int shift_ = 64;
  std::vector<Slot> slots_;
  Buffer plain_;
};

}  // namespace lakefeed
