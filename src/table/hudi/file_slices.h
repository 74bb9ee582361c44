#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// The file that marks a folder as a partition. Its name may have an extension after this.
inline constexpr std::string_view kPartitionMarkName = ".hoodie_partition_metadata";

// The folder of a key, without the last slash; empty for a key at the root.
std::string PartitionOf(std::string_view key);

// The parts of the name of a base file or a log file.
struct FileName {
  // Returns nothing for any other kind of file, including a change data capture log.
  static std::optional<FileName> Parse(std::string_view name);

  // Ends the write token of lakefeed's *vacant* base files, which have no rows. The number stands where Hudi has a
  // task's attempt, and no task is tried so often.
  static constexpr std::string_view kVacantEnding = "-0-999999999";
  bool is_vacant() const { return log_version < 0 && token.ends_with(kVacantEnding); }

  std::string id;            // the file id, which names its file group
  std::string time;          // the instant that wrote it; for a log of table version 6, the instant of its slice
  int64_t log_version = -1;  // -1 for a base file
  std::string token;         // the write token
  std::string extension;     // of a base file; empty for a log
};

using GroupId = std::pair<std::string, std::string>;  // a file group: its partition path and its file id

// A base file or a log file of a file slice.
struct SliceFile {
  std::string key;
  std::string time;  // the instant in the file's name
  int64_t bytes = 0;
  // For a log, the active instants whose metadata says that they wrote to it.
  std::set<std::string> writers = {};
};

// One version of a file group.
struct FileSlice {
  GroupId group;
  std::optional<SliceFile> base;
  std::vector<SliceFile> logs;  // oldest first; some of their blocks may belong to instants that do not count
};

// The slice of each live file group as of the instant `at`, or of the newest if `at` is empty. If `only` is set, lists
// just those groups. Refreshes the timeline if it changed while the files were listed. Throws MissingFile if a file
// that a commit names is missing.
std::vector<FileSlice> ListSlices(Timeline& timeline, const std::string& at, const std::set<GroupId>* only = nullptr);

// The committed files that no version from the instant `at` on needs.
std::vector<ObjectInfo> ListSuperseded(const Timeline& timeline, const std::string& at);

// Thrown when a file that a commit names does not exist.
struct MissingFile : Error {
  explicit MissingFile(const std::string& missing)
      : Error(ErrorKind::kData,
              "the table's file {} is missing, though a commit names it; restore it, or if it was cleaned away, read a "
              "newer version",
              missing),
        path(missing) {}
  std::string path;
};

// Visits each object below the table's root, except those in a .hoodie folder. One thread at a time calls `visit`.
void ListDataFolders(ObjectStore& store, bool keys_only, const std::function<void(ObjectInfo)>& visit);

}  // namespace lakefeed::hudi
