#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "format/types.h"
#include "table/file_access.h"
#include "table/hudi/file_slices.h"
#include "table/hudi/log_file.h"

namespace lakefeed::hudi {

// The data and delete blocks of a file slice that are committed, in the order in which they apply. Holds the slice's
// log files in memory.
class SliceLogs {
 public:
  // A block, with the path of its log file.
  struct Block : LogBlock {
    std::string path;
  };

  // Reads the logs. Leaves out the blocks of instants that are not visible up to `at`, that were rolled back, or that a
  // log compaction has rewritten. Throws kData if a committed block is damaged, and kConfig for a kind of block that
  // lakefeed cannot read.
  SliceLogs(const FileSlice& slice, const Timeline& timeline, const std::string& at, FileAccess& access);

  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  void Add(const LogBlock& block, const std::string& path);
  void FoldCompactions();

  std::deque<std::string> files_;
  std::vector<Block> blocks_;
};

// One entry of a delete block. `ordering` has a value for each ordering field, or is empty if the entry deletes the key
// whatever its ordering.
struct DeletedKey {
  struct Value {
    Scalar scalar;
    bool is_in_micros;  // if false, a time is in its column's own unit
  };

  std::string key;
  std::vector<Value> ordering;
};

// The number of digits after the point in a decimal ordering value of a DeletedKey.
inline constexpr int kDeleteScale = 15;
// Visits each entry of a delete block. Throws DamagedFile, or kConfig for the encodings from before Hudi 0.14.
void ForEachDeletedKey(const LogBlock& block, const std::function<void(const DeletedKey&)>& visit);

}  // namespace lakefeed::hudi
