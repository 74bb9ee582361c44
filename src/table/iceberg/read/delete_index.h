#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "table/iceberg/manifest.h"
#include "table/snapshot.h"

namespace lakefeed::iceberg {

inline constexpr int kFilePathId = 2147483546;
Schema PositionDeleteSchema();

// Equal for the files of one partition of one spec.
std::string PartitionKey(const ManifestEntry& entry, const PartitionSpec& spec);
// The path of the only data file that position deletes concern, if their entry shows it; else empty.
std::string OnlyTargetOf(const ManifestEntry& deletes);

// Throws kConfig, naming it, unless the file is plain Parquet or a deletion vector.
void RequireReadable(const ManifestEntry& entry);

// A snapshot's live delete files, arranged by the data files that they may apply to. None is read until a scan
// needs it, and then only once.
class DeleteIndex {
 public:
  // `finder` must outlive it.
  DeleteIndex(const FieldFinder& finder, FieldNaming naming, std::shared_ptr<FileAccess> access);

  void Add(const ManifestEntry& deletes, const PartitionSpec& spec);
  // After all Adds. Thread-safe.
  void Attach(const ManifestEntry& data, const PartitionSpec& spec, DataFile& file) const;

 private:
  class PositionFile;
  struct KeyGroup {
    std::shared_ptr<std::vector<std::pair<std::string, int64_t>>> files;  // with their sequence numbers
    std::shared_ptr<KeyDeletes> deletes;
    int64_t last_sequence = 0;
  };
  struct Partition {
    // By the name of the one data file that they concern, or "" if they may concern any.
    std::map<std::string, std::vector<std::shared_ptr<PositionFile>>, std::less<>> position_files;
    std::map<std::vector<int64_t>, KeyGroup> key_groups;
  };

  KeyGroup NewKeyGroup(const ManifestEntry& deletes) const;

  const FieldFinder& finder_;
  std::shared_ptr<const FieldNaming> naming_;
  std::shared_ptr<FileAccess> access_;
  std::map<std::string, Partition> partitions_;  // "" holds the equality deletes that apply to all
};

}  // namespace lakefeed::iceberg
