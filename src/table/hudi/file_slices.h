#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

inline constexpr std::string_view kPartitionMarkName = ".hoodie_partition_metadata";

// The folder of a key, without its last slash.
std::string PartitionOf(std::string_view key);

// What the name of a base file or a log file says.
struct FileName {
  // Nothing for any other file, and for a log of captured changes.
  static std::optional<FileName> Parse(std::string_view name);

  // Ends the write token of our base files that have no rows. No task is tried so often.
  static constexpr std::string_view kVacantEnding = "-0-999999999";
  bool is_vacant() const { return log_version < 0 && token.ends_with(kVacantEnding); }

  std::string id;
  std::string time;          // of the write; in a version 6 log, of the slice
  int64_t log_version = -1;  // -1 for a base file
  std::string token;
  std::string extension;
};

using GroupId = std::pair<std::string, std::string>;  // the partition and the file id

struct SliceFile {
  std::string key;
  std::string time;
  int64_t bytes = 0;
  // For a log, the active instants that say they wrote to it.
  std::set<std::string> writers = {};
};

// One version of a file group.
struct FileSlice {
  GroupId group;
  std::optional<SliceFile> base;
  std::vector<SliceFile> logs;  // oldest first. Their blocks may still belong to instants that do not count.
};

// The slice of each live group, or of `only` some, as of the instant `at`, or of the newest if that is empty. May
// refresh the timeline, where it changed while the files were listed. Throws MissingFile if a file that a commit
// names is missing.
std::vector<FileSlice> ListSlices(Timeline& timeline, const std::string& at, const std::set<GroupId>* only = nullptr);

// The committed files that no version from `at` on needs.
std::vector<ObjectInfo> ListSuperseded(const Timeline& timeline, const std::string& at);

struct MissingFile : Error {
  explicit MissingFile(const std::string& missing)
      : Error(ErrorKind::kData,
              "the table's file {} is missing, though a commit names it; restore it, or if it was cleaned away, read a "
              "newer version",
              missing),
        path(missing) {}
  std::string path;
};

// Visits each object below the root, except in .hoodie. The visitor is called by one thread at a time.
void ListDataFolders(ObjectStore& store, bool keys_only, const std::function<void(ObjectInfo)>& visit);

}  // namespace lakefeed::hudi
