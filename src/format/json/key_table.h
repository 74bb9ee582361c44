#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"

namespace lakefeed {

struct ColumnBuilder;
struct FastColumn;

// One way in which a key has been written, and the key that followed it last time.
struct SeenKey {
  static constexpr size_t kHeadBytes = 32;

  char head[kHeadBytes] = {};    // the start of `written`
  uint32_t head_mask = 0;        // a bit for each byte of `head` that is in use
  uint32_t size = 0;             // the length of `written`
  FastColumn* member = nullptr;  // null if no column takes it
  SeenKey* next = nullptr;
  std::string written;  // with its quotes
};

// A hash table of the keys seen in one struct, by their bytes as written.
class KeyTable {
 public:
  // Returns the key that was written so, or null. Eight bytes after the start of `written` must be readable.
  SeenKey* Find(std::string_view written) const {
    for (size_t slot = Hash(written); !slots_.empty(); ++slot) {
      SeenKey* const key = slots_[slot & (slots_.size() - 1)];
      if (key == nullptr || key->written == written) return key;
    }
    return nullptr;
  }

  // Adds a key whose values go to `member`. Returns null if the table is full, which bounds its memory where keys are
  // data.
  SeenKey* Add(std::string_view written, FastColumn* member);

 private:
  static size_t Hash(std::string_view written) {
    uint64_t hash = Load<uint64_t>(written.data());
    if (written.size() < 8) {
      hash <<= 64 - 8 * written.size();
    } else {
      hash = hash * 0x9E3779B97F4A7C15 + Load<uint64_t>(written.data() + written.size() / 2 - 4);
      hash = hash * 0x9E3779B97F4A7C15 + Load<uint64_t>(written.end() - 8) + written.size();
    }
    return ((hash ^ hash >> 32) * 0x9E3779B97F4A7C15) >> 40;
  }

  void Insert(SeenKey& key);

  std::deque<SeenKey> keys_;
  std::vector<SeenKey*> slots_;
};

// A column as the fast path sees it.
struct FastColumn {
  explicit FastColumn(ColumnBuilder& column);

  ColumnBuilder* builder;
  std::vector<FastColumn> children;
  std::vector<ColumnBuilder*> required;  // members that are NOT NULL
  SeenKey* first = nullptr;              // the key that came first in the last object
  KeyTable keys;
};

}  // namespace lakefeed
