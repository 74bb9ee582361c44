#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lakefeed {

// Some of a batch's keys, each with the row that wins among those that have it. Lookups are thread-safe.
class BatchKeys {
 public:
  // About what a key takes beside its own bytes.
  static constexpr int64_t kBytesPerKey = 96;
  static constexpr int kPrefetchDistance = 8;

  struct Winner {
    uint64_t hash;
    size_t bytes_at;
    uint32_t key_size;
    uint32_t ordering_size;
    int64_t row;
    bool is_contested = false;  // two rows of its key were offered, and nothing told which came later
    bool is_outranked = false;  // by a stored row, or a remembered delete
    bool is_stored = false;
  };

  // Room for so many.
  explicit BatchKeys(int64_t expected);

  // All arrivals are of one length.
  void Offer(uint64_t hash, std::string_view key, std::string_view ordering, std::string_view arrival, int64_t row);

  // Quick, and seldom true for a key that is absent.
  bool MayHave(uint64_t hash) const {
    const uint64_t bit = hash >> filter_shift_;
    return (filter_[bit / 64] >> bit % 64 & 1) != 0;
  }
  // Worth calling kPrefetchDistance keys before Offer or Find, which otherwise wait for memory.
  void Prefetch(uint64_t hash) const { __builtin_prefetch(&slots_[hash & (slots_.size() - 1)]); }
  // The same for each step of finding many keys at once.
  void Prefetch(std::span<const uint64_t> hashes) const;
  Winner* Find(uint64_t hash, std::string_view key);
  std::string_view OrderingOf(const Winner& winner) const {
    return std::string_view(bytes_).substr(winner.bytes_at + winner.key_size, winner.ordering_size);
  }
  std::string_view ArrivalOf(const Winner& winner) const {
    return std::string_view(bytes_).substr(winner.bytes_at + winner.key_size + winner.ordering_size, arrival_size_);
  }
  const std::vector<Winner>& winners() const { return winners_; }

 private:
  uint32_t& SlotOf(uint64_t hash, std::string_view key);
  void Grow();

  std::vector<Winner> winners_;
  std::string bytes_;  // each one's key, ordering and arrival
  size_t arrival_size_ = 0;
  std::vector<uint32_t> slots_;  // the number of a winner, from 1; 0 in a free slot
  int filter_shift_;
  std::vector<uint64_t> filter_;
};

}  // namespace lakefeed
