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

// The data and delete blocks of a slice that count, in the order in which they apply. Holds the logs in memory.
class SliceLogs {
 public:
  struct Block : LogBlock {
    std::string path;
  };

  // Blocks of instants that are not visible up to `at`, that were rolled back, or that a log compaction has
  // rewritten are left out. Throws kData if a block that was committed is damaged.
  SliceLogs(const FileSlice& slice, const Timeline& timeline, const std::string& at, FileAccess& access);

  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  void Add(const LogBlock& block, const std::string& path);
  void FoldCompactions();

  std::deque<std::string> files_;
  std::vector<Block> blocks_;
};

// A delete block's entry. Its ordering has a value for each field, or none if it deletes whatever is there.
struct DeletedKey {
  struct Value {
    Scalar scalar;
    bool is_in_micros;  // else a time is in its column's own unit
  };

  std::string key;
  std::vector<Value> ordering;
};

// Decimals are given with kDeleteScale digits after the point. Throws DamagedFile.
inline constexpr int kDeleteScale = 15;
void ForEachDeletedKey(const LogBlock& block, const std::function<void(const DeletedKey&)>& visit);

}  // namespace lakefeed::hudi
