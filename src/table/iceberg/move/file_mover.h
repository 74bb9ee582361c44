#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "table/iceberg/metadata.h"
#include "table/iceberg/move/manifest_patch.h"
#include "table/move.h"

namespace lakefeed::iceberg {

// Works out where a move puts an Iceberg table's files, and rewrites its position deletes there. Const methods are
// thread-safe.
class FileMover {
 public:
  // The arguments must outlive the mover.
  FileMover(FileAccess& access, const MoveTerms& terms) : access_(access), terms_(terms) {}

  // Writes the position deletes anew, naming their data files' new paths. Call it once a round's files are copied, and
  // before IsWhole or Move. `position_files` maps paths to formats. `table` and whatever `size_of` refers to must last
  // until the next call. Throws kConfig for deletes that are neither Parquet nor Puffin.
  void MoveDeletes(const Metadata& table, const std::map<std::string, std::string>& position_files, SizeFinder size_of);

  // Whether a file need not move: only data files are moving, and it is already below the new root.
  bool Stays(const Location& file) const { return terms_.is_data_only && terms_.to.path.Contains(file); }
  // The path that a file has after the move, as metadata is to spell it.
  std::string NewPath(const std::string& path) const;
  // The path of a key below the new root. An empty key gives the root itself.
  std::string PathOfKey(std::string_view key) const;
  // The path that a folder has after the move. A folder outside the table's root becomes `fallback` below the new root.
  std::string NewFolder(const std::string& folder, std::string_view fallback) const;
  // Whether the inventory has this file, and found it neither missing nor damaged.
  bool IsWhole(const std::string& path) const { return size_of_(KeyOf(path)).has_value(); }
  // Changes a manifest entry to name the new paths and sizes. Returns false if the entry is live and its file is gone.
  bool Move(EntryFile& file) const;
  // Writes a file at the destination, unless it has these bytes already.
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
