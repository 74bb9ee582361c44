#pragma once

#include <array>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "format/row_spool.h"

namespace lakefeed {

// Stands for one row in a comparison of old rows with new ones.
struct RowPrint {
  uint64_t key;      // a hash of the row's key; for a row without one, more bits of the hash of its values
  uint64_t content;  // a hash of all its values
  uint64_t file : 24;
  uint64_t row : 40;
};

// Cancels old rows against equal new ones, counting duplicates, and pairs the rest by their keys. Prints that outgrow
// the memory wait in a temporary file, so the cost stays in proportion to the rows.
class RowMatcher {
 public:
  // Takes the rows of one key that were not cancelled. At least one list has some.
  using Visitor = std::function<void(const std::vector<RowPrint>& gone, const std::vector<RowPrint>& come)>;

  // The rows of files with a number below `old_files` are the old ones.
  RowMatcher(size_t old_files, int64_t memory_bytes);

  // Thread-safe.
  void Add(const std::vector<RowPrint>& prints);
  // Call it once, after the last Add.
  void Match(const Visitor& visit);

 private:
  static constexpr int kPartBits = 8;

  void Spill();
  void MatchHeld(const Visitor& visit);

  const size_t old_files_;
  const size_t held_max_;
  std::mutex mutex_;
  std::vector<RowPrint> held_;
  std::optional<RowSpool> spilled_;
  // For each value of a key's top bits, the numbers of its pieces in `spilled_`.
  std::array<std::vector<size_t>, 1 << kPartBits> pieces_;
};

// Makes prints of a batch's rows, whose numbers start at `first`. `key` lists the columns that identify a row, if any
// do, and `content` those to compare.
std::vector<RowPrint> PrintsOf(const RowBatch& rows, const std::vector<size_t>& key, const std::vector<size_t>& content,
                               size_t file, int64_t first);

}  // namespace lakefeed
