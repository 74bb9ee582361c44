#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/batch.h"

struct roaring64_bitmap_s;

// The ways in which tables mark rows of a data file as deleted.
namespace lakefeed {

// Positions of rows in one file, from 0.
class RowSet {
 public:
  RowSet();
  RowSet(const RowSet& other) : RowSet() { AddAll(other); }
  RowSet(RowSet&&) = default;
  RowSet& operator=(RowSet&&) = default;

  // A deletion vector as Delta and Iceberg store it: a magic number and a 64-bit Roaring bitmap. In a file it
  // is framed by its length and a checksum. Both throw DamagedFile, also unless it holds `count` rows.
  static RowSet FromVector(std::string_view bytes, int64_t count);
  static RowSet FromFramedVector(std::string_view bytes, int64_t count);

  std::string ToFramedVector() const;

  int64_t count() const;
  bool Contains(uint64_t row) const;
  void Add(uint64_t row);
  void AddAll(const RowSet& other);
  // Visits those from `first` and before `end`.
  void Visit(uint64_t first, uint64_t end, const std::function<void(uint64_t)>& visit) const;

 private:
  std::unique_ptr<roaring64_bitmap_s, void (*)(roaring64_bitmap_s*)> bits_;
};

// Deletes by the values of some fields, each as of a sequence number. They are read on first use. Thread-safe.
class KeyDeletes {
 public:
  // Takes rows of key_schema().
  using Adder = std::function<void(const RowBatch& keys, int64_t sequence)>;

  // Each column of `key_schema` leads through structs of one member to one key field.
  KeyDeletes(Schema key_schema, std::function<void(const Adder&)> load)
      : key_schema_(std::move(key_schema)), load_(std::move(load)) {}

  const Schema& key_schema() const { return key_schema_; }
  // Marks the rows whose key was deleted after `sequence`. Null matches null.
  void Mark(const RowBatch& keys, int64_t sequence, std::vector<bool>& deleted);

 private:
  void VisitKeys(const RowBatch& keys, const std::function<void(int64_t row, const std::string&)>& visit) const;

  Schema key_schema_;
  std::function<void(const Adder&)> load_;
  std::mutex mutex_;
  bool is_loaded_ = false;
  std::unordered_map<std::string, int64_t> deleted_at_;
};

}  // namespace lakefeed
