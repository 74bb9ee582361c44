#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "table/file_access.h"

namespace lakefeed::iceberg {

// Summarises the values of one partition field over a manifest's files.
struct PartitionSummary {
  int64_t has_null = 0;
  std::optional<int64_t> has_nan;
  std::optional<std::string> lower;
  std::optional<std::string> upper;
};

// One row of a manifest list.
struct ManifestFile {
  std::string path;
  int64_t bytes = 0;
  int64_t spec_id = 0;
  int64_t holds_deletes = 0;
  int64_t sequence = 0;
  int64_t min_sequence = 0;
  std::optional<int64_t> snapshot_id;
  // Format version 1 may leave these counts unknown.
  std::optional<int64_t> added_files;
  std::optional<int64_t> existing_files;
  std::optional<int64_t> deleted_files;
  std::optional<int64_t> added_rows;
  std::optional<int64_t> existing_rows;
  std::optional<int64_t> deleted_rows;
  std::vector<PartitionSummary> partitions;  // empty if unknown
  std::optional<std::string> key_metadata;
  std::optional<int64_t> first_row_id;

  bool has_counts() const {
    return snapshot_id && added_files && existing_files && deleted_files && added_rows && existing_rows && deleted_rows;
  }
  bool may_have_live_files() const { return added_files != 0 || existing_files != 0; }
};

// The manifests of a snapshot, from its manifest list, or from the array that format version 1 may have instead. Throws
// kConfig if they are encrypted, and kData if the list is missing or damaged.
std::vector<ManifestFile> ReadManifestList(const Json& snapshot, FileAccess& access);

// The bytes of the manifest list for `snapshot`.
std::string EncodeManifestList(std::vector<ManifestFile> manifests, const Json& snapshot, int format_version);

}  // namespace lakefeed::iceberg
