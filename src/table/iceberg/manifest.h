#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "format/avro/avro_file.h"
#include "table/iceberg/manifest_list.h"
#include "table/iceberg/metrics.h"
#include "table/iceberg/partition_spec.h"

namespace lakefeed::iceberg {

// One data file or delete file, as a manifest lists it.
struct ManifestEntry {
  // The values of `status`.
  static constexpr int64_t kExisting = 0, kAdded = 1, kDeleted = 2;
  // The values of `content`.
  static constexpr int64_t kData = 0, kPositionDeletes = 1, kEqualityDeletes = 2;

  int64_t status = kAdded;
  std::optional<int64_t> snapshot_id;
  std::optional<int64_t> sequence;
  std::optional<int64_t> file_sequence;

  int64_t content = kData;
  std::string path;
  std::string format = "PARQUET";
  std::vector<Scalar> partition;  // one value for each field of the partition spec
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t block_bytes = 64 * kMiB;  // version 1 requires it, and nothing reads it
  Metrics metrics;
  std::optional<std::string> key_metadata;
  std::vector<int64_t> split_offsets;
  std::vector<int64_t> equality_ids;
  std::optional<int64_t> sort_order_id;
  std::optional<int64_t> first_row_id;
  std::optional<std::string> referenced_file;  // the one data file that these deletes apply to, if they say
  // Where a deletion vector lies in its Puffin file.
  std::optional<int64_t> vector_offset;
  std::optional<int64_t> vector_bytes;
};

// Visits every entry of a manifest, with the values that it inherits from the manifest list filled in. Decodes by the
// file's own Avro schema. Throws kData if the manifest is missing or damaged.
void ReadManifest(const ManifestFile& manifest, const PartitionSpec& spec, FileAccess& access,
                  const std::function<void(ManifestEntry&)>& visit);

// Works out a manifest's row in the manifest list from the manifest's entries.
class ManifestTally {
 public:
  // `spec` must outlive the tally.
  explicit ManifestTally(const PartitionSpec& spec) : spec_(spec), partitions_(spec.fields.size()) {}

  void Add(const ManifestEntry& entry);
  // Sets the manifest's counts and partition summaries, and lowers its `min_sequence` to the least of the live entries.
  void Fill(ManifestFile& manifest) const;

 private:
  const PartitionSpec& spec_;
  std::array<int64_t, 3> files_ = {};  // by status
  std::array<int64_t, 3> rows_ = {};
  int64_t min_sequence_ = INT64_MAX;
  std::vector<ColumnStats> partitions_;
};

// The Avro schema and header of a table's manifests for one partition spec. Const methods are thread-safe.
class ManifestLayout {
 public:
  // Every field of `spec` must have a transform that lakefeed knows.
  ManifestLayout(const Metadata& metadata, PartitionSpec spec, bool holds_deletes = false);

  const PartitionSpec& spec() const { return spec_; }
  bool holds_deletes() const { return header_.at("content") == "deletes"; }
  AvroWriter NewFile() const { return {schema_text_, header_}; }
  // Appends `entry` as one Avro record. The entry is not changed.
  void Encode(ManifestEntry& entry, AvroEncoder& encoder) const;
  // Decodes a record that Encode wrote.
  ManifestEntry Decode(std::string_view record) const;

 private:
  PartitionSpec spec_;
  std::string schema_text_;
  AvroType schema_;
  AvroHeader header_;
};

}  // namespace lakefeed::iceberg
