#pragma once

#include <string>
#include <vector>

#include "target/target_config.h"

namespace lakefeed {

// The parts of an upsert's key and of its ordering. *Key rows* are rows with a column for each part, the key's first,
// and maybe more columns after them. Thread-safe.
class KeyColumns {
 public:
  // Throws kConfig if there is no key, or a name in the key or ordering is not a column of single values in the layout.
  KeyColumns(const WriteLayout& layout, const UpsertTerms& terms, const TargetConfig& config);

  // The layout's columns that hold the parts, with every field nullable.
  const Schema& sources() const { return sources_; }
  // The columns of key rows: `key_size()` parts of the key, and then those of the ordering.
  const Schema& parts() const { return parts_; }
  size_t key_size() const { return key_size_; }
  bool has_ordering() const { return parts_.fields.size() > key_size_; }
  // The index in sources() of the column that is this part unchanged; nothing if the part is nested or derived.
  std::optional<size_t> PlainSourceOf(size_t part) const;

  // Makes key rows from rows that have the columns of sources().
  RowBatch Extract(const RowBatch& rows) const;
  // The key rows whose key is null, or empty where the table forbids that, each with the reason.
  std::vector<std::pair<int64_t, std::string>> FindUnfit(const RowBatch& keys) const;

 private:
  void AddPart(const WriteLayout& layout, const std::vector<size_t>& path, const std::string& name);

  Schema sources_;
  Schema parts_;
  Schema both_;
  std::vector<DerivedColumn> recipes_;  // of each part, in both_
  size_t key_size_ = 0;
  size_t named_key_size_ = 0;  // the rest of the key is the partition
  std::vector<size_t> never_empty_;
};

// Key rows, ready to be compared. Equal values give equal bytes and hashes, whatever the width of their type.
class KeyRows {
 public:
  // `columns` must outlive this object.
  KeyRows(const KeyColumns& columns, const RowBatch& rows);

  // A hash of each row's key.
  std::vector<uint64_t> Hashes() const;
  // Key and Ordering each replace `bytes` with an encoding that sorts as the values do. Null is lowest, and NaN
  // highest.
  void Key(int64_t row, std::string& bytes) const { Spell(0, columns_.key_size(), row, bytes); }
  void Ordering(int64_t row, std::string& bytes) const { Spell(columns_.key_size(), parts_.size(), row, bytes); }

 private:
  void Spell(size_t first, size_t end, int64_t row, std::string& bytes) const;

  const KeyColumns& columns_;
  std::vector<Array> parts_;
};

}  // namespace lakefeed
