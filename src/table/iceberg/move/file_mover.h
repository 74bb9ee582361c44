#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "table/iceberg/metadata.h"
#include "table/iceberg/move/manifest_patch.h"
#include "table/move.h"

namespace lakefeed::iceberg {

// Knows where a move puts a table's files, and writes its position deletes there.
class FileMover {
 public:
  // The arguments must outlive it.
  FileMover(FileAccess& access, const MoveTerms& terms) : access_(access), terms_(terms) {}

  // Once a round's files are copied. `table` and what `size_of` refers to must last until the next call. Throws kConfig
  // for deletes that are neither Parquet nor Puffin.
  void MoveDeletes(const Metadata& table, const std::map<std::string, std::string>& position_files, SizeFinder size_of);

  // The rest is thread-safe.
  bool Stays(const Location& file) const { return terms_.is_data_only && terms_.to.path.Contains(file); }
  std::string NewPath(const std::string& path) const;
  std::string PathOfKey(std::string_view key) const;
  // A folder outside the table's root becomes `fallback`, below the new one.
  std::string NewFolder(const std::string& folder, std::string_view fallback) const;
  bool IsWhole(const std::string& path) const { return size_of_(KeyOf(path)).has_value(); }
  // Makes an entry name the new places. False if it is live, and its file is gone.
  bool Move(EntryFile& file) const;
  // Leaves a file alone that has these bytes already.
  void Write(const std::string& new_path, std::string_view bytes) const;

 private:
  struct MovedDeletes {
    std::string path;
    int64_t bytes = 0;
    bool is_parquet = false;
    std::optional<std::string> lower_path = {};
    std::optional<std::string> upper_path = {};
  };

  std::string KeyOf(const std::string& path) const { return terms_.placement.KeyOf(access_.Locate(path)); }
  std::string NewPathOfData(const std::string& path) const;
  std::optional<MovedDeletes> MoveDeleteFile(const std::string& path, const std::string& format) const;

  FileAccess& access_;
  const MoveTerms& terms_;
  SizeFinder size_of_;
  std::string authority_;  // what precedes the path in the table's location, such as hdfs://host
  std::map<std::string, MovedDeletes> deletes_;
};

}  // namespace lakefeed::iceberg
