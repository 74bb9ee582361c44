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

// A set of row positions in one file, counted from 0.
class RowSet {
 public:
  RowSet();
  RowSet(const RowSet& other) : RowSet() { AddAll(other); }
  RowSet(RowSet&&) = default;
  RowSet& operator=(RowSet&&) = default;

  // Decodes a deletion vector as Delta and Iceberg store it: a magic number and a 64-bit Roaring bitmap. Throws
  // DamagedFile if the vector is malformed or does not hold exactly `count` rows.
  static RowSet FromVector(std::string_view bytes, int64_t count);
  // Decodes a deletion vector that is framed by its length and a checksum, as it is in a file. Throws DamagedFile if
  // the frame or the vector is malformed, or the vector does not hold exactly `count` rows.
  static RowSet FromFramedVector(std::string_view bytes, int64_t count);

  // Encodes the set as a deletion vector, framed by its length and a checksum.
  std::string ToFramedVector() const;

  int64_t count() const;
  bool Contains(uint64_t row) const;
  void Add(uint64_t row);
  void AddAll(const RowSet& other);
  void RemoveAll(const RowSet& other);
  // Visits the positions from `first` up to but not including `end`, in ascending order.
  void Visit(uint64_t first, uint64_t end, const std::function<void(uint64_t)>& visit) const;

 private:
  std::unique_ptr<roaring64_bitmap_s, void (*)(roaring64_bitmap_s*)> bits_;
};

// Equality deletes: keys whose rows are deleted, each as of a sequence number. The keys are loaded on first use, and
// then kept in memory. Thread-safe.
class KeyDeletes {
 public:
  // Takes deleted keys, as rows of key_schema(), and the sequence number of their deletion.
  using Adder = std::function<void(const RowBatch& keys, int64_t sequence)>;

  // Each column of `key_schema` is one key field, or leads to one through structs of a single member. `load` must pass
  // all the deleted keys to its argument.
  KeyDeletes(Schema key_schema, std::function<void(const Adder&)> load)
      : key_schema_(std::move(key_schema)), load_(std::move(load)) {}

  const Schema& key_schema() const { return key_schema_; }
  // Sets `deleted[row]` for each row of `keys` whose key was deleted after `sequence`. Null matches null.
  void Mark(const RowBatch& keys, int64_t sequence, std::vector<bool>& deleted);

 private:
  void VisitKeys(const RowBatch& keys, const std::function<void(int64_t row, const std::string&)>& visit) const;

  Schema key_schema_;
  std::function<void(const Adder&)> load_;
  std::mutex mutex_;
  bool is_loaded_ = false;
  std::unordered_map<std::string, int64_t> deleted_at_;  // the newest sequence number for each encoded key
};

}  // namespace lakefeed
