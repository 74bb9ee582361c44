#include "format/parquet/dictionary.h"

#include "base/checksum.h"

namespace lakefeed {
namespace {

constexpr uint64_t kHashed = uint64_t{1} << 63;

uint64_t KeyOf(const char* bytes, uint32_t size) {
  if (size < 8) return (Load<uint64_t>(bytes) & ((uint64_t{1} << 8 * size) - 1)) | uint64_t{size} << 56;
  if (size > 16) return Hash64({bytes, size}) | kHashed;
  return (Load<uint64_t>(bytes) * 0xC2B2AE3D27D4EB4F +
          std::rotl(Load<uint64_t>(bytes + size - 8) * 0x9E3779B97F4A7C15, 31) + size) |
         kHashed;
}

}  // namespace

template <typename Equals>
inline uint32_t Dictionary::IndexOf(uint64_t key, std::string_view plain_value, const Equals& equals) {
  for (size_t at = SlotOf(key);; at = (at + 1) & (slots_.size() - 1)) {
    Slot& slot = slots_[at];
    if (slot.number == 0) return Insert(slot, key, plain_value);
    if (slot.key == key && equals(slot)) return slot.number - 1;
  }
}

void Dictionary::Encode(std::string_view& plain, size_t count, uint32_t* indices) {
  if (slots_.empty()) Rehash(8);
  const char* at = plain.data();
  // Many columns hold one value for long stretches, which one comparison with the bytes further on shows.
  const size_t stride = width_ != 0 || count == 0 ? width_ : Load<uint32_t>(at) + sizeof(uint32_t);
  if (count > 1 && stride * count <= plain.size() && std::memcmp(at, at + stride, stride * (count - 1)) == 0) {
    Encode(plain, 1, indices);
    std::fill_n(indices + 1, count - 1, indices[0]);
    return plain.remove_prefix(stride * (count - 1));
  }
  for (size_t i = 0; i < count; ++i) {
    if (width_ != 0) {
      const uint64_t key = width_ == 8 ? Load<uint64_t>(at) : Load<uint32_t>(at);
      indices[i] = IndexOf(key, {at, width_}, [](const Slot&) { return true; });
      at += width_;
      continue;
    }
    const auto size = Load<uint32_t>(at);
    const std::string_view value(at, size + sizeof(size));
    indices[i] = IndexOf(KeyOf(at + sizeof(size), size), value, [&](const Slot& slot) {
      const char* const known = plain_.data() + slot.offset;
      return size < 8 || (Load<uint32_t>(known) == size && std::memcmp(known, at, value.size()) == 0);
    });
    at += value.size();
  }
  plain.remove_prefix(at - plain.data());
}

[[gnu::noinline]] uint32_t Dictionary::Insert(Slot& slot, uint64_t key, std::string_view plain_value) {
  slot = {key, ++size_, static_cast<uint32_t>(plain_.size())};
  plain_.Append(plain_value);
  // A small table stays sparse, since there a second probe costs more than a cache line.
  if (size_t{size_} * (slots_.size() < 8192 ? 8 : 2) > slots_.size())
    Rehash(64 - shift_ + (slots_.size() < 8192 ? 2 : 1));
  return size_ - 1;
}

void Dictionary::Rehash(int bits) {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(size_t{1} << bits));
  shift_ = 64 - bits;
  for (const Slot& slot : old) {
    if (slot.number == 0) continue;
    size_t at = SlotOf(slot.key);
    while (slots_[at].number != 0) at = (at + 1) & (slots_.size() - 1);
    slots_[at] = slot;
  }
}

}  // namespace lakefeed
