#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace lakefeed::iceberg {

inline constexpr int kFormatVersionMax = 3;

// The first of these properties that is set says where data files go.
inline constexpr std::string_view kDataFolderProperties[] = {"write.data.path", "write.object-storage.path",
                                                             "write.folder-storage.path"};
inline constexpr std::string_view kMetadataFolderProperty = "write.metadata.path";

inline constexpr std::string_view kNameMappingProperty = "schema.name-mapping.default";
inline constexpr std::string_view kMergeModeProperty = "write.merge.mode";

// The contents of one metadata file. It is kept as JSON, so that a commit preserves whatever lakefeed does not
// understand. What format version 1 leaves out is filled in. Immutable, and cheap to copy.
class Metadata {
 public:
  // Stands for a table that does not exist.
  Metadata() = default;
  // `file` is empty for a table that is yet to be committed. Throws DamagedFile or Json::exception, and kConfig for a
  // format version that lakefeed lacks. `is_ours` skips the check of the members' types, for JSON that lakefeed derived
  // from metadata that was already checked.
  Metadata(Json json, std::string file, bool is_ours = false);
  // Parses the bytes of a metadata file, which may be gzipped. Throws DamagedFile, Json::exception or kConfig.
  static Metadata Parse(std::string_view bytes, std::string file);

  bool exists() const { return state_ != nullptr; }
  const Json& json() const;
  // The path of the metadata file; empty if there is none.
  const std::string& file() const;

  int format_version() const { return json().at("format-version"); }
  // The table's root, without a slash at the end.
  std::string location() const;
  // The folder for new data files, without a slash at the end.
  std::string DataFolder() const;
  // The folder for new metadata files, without a slash at the end.
  std::string MetadataFolder() const;
  int64_t last_sequence() const { return MemberOr<int64_t>(json(), "last-sequence-number", 0); }

  std::optional<std::string> Property(std::string_view key) const;
  int64_t IntegerProperty(std::string_view key, int64_t fallback) const;
  bool BoolProperty(std::string_view key, bool fallback) const;

  // Throws DamagedFile if there is no such schema.
  const Json& SchemaWithId(int id) const;
  const Json& CurrentSchema() const { return SchemaWithId(json().at("current-schema-id")); }
  // Throws DamagedFile if there is no such partition spec.
  const Json& SpecWithId(int id) const;
  int default_spec_id() const { return json().at("default-spec-id"); }

  // Null if there is no such snapshot.
  const Json* SnapshotWithId(int64_t id) const;
  // The newest snapshot of the main branch, or null if there is none.
  const Json* Head() const;

  // The metadata that results from `updates`, which are spelt as in the REST protocol. It is to be stored as `file`.
  Metadata Updated(const Json& updates, std::string file, int64_t now_ms) const;
  // The earlier metadata files in the metadata log, oldest first.
  std::vector<std::string> EarlierFiles() const;
  // Whether the table's properties ask for gzipped metadata files.
  bool wants_gzip() const;
  // Whether the table's properties ask to delete the metadata files that drop out of the metadata log.
  bool deletes_old_metadata() const { return BoolProperty(kDeleteOldMetadataProperty, false); }
  // How many earlier files the metadata log keeps; at least 1.
  int64_t earlier_files_max() const;
  // The bytes to store as file(), gzipped if its name says so.
  std::string Encode() const;

  static constexpr std::string_view kDeleteOldMetadataProperty = "write.metadata.delete-after-commit.enabled";

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

inline int64_t IdOf(const Json& snapshot) { return snapshot.at("snapshot-id"); }
inline int64_t SequenceOf(const Json& snapshot) { return MemberOr<int64_t>(snapshot, "sequence-number", 0); }
// The id of a snapshot's parent; nothing if it names none.
std::optional<int64_t> ParentOf(const Json& snapshot);

// The parts of the metadata that decide how a commit's files and manifests are written, in a form that can be compared.
Json EssenceOf(const Metadata& metadata);
// A name for this version of the metadata. It differs after every commit, even if the catalog does not tell the file.
std::string VersionName(const Metadata& metadata);

// The keys of the lists of statistics files in a table's JSON.
inline constexpr const char* kStatisticsLists[] = {"statistics", "partition-statistics"};

// Appends to `updates` those that add `snapshot` and make it the head of the main branch.
void AddHead(Json& updates, const Metadata& base, Json snapshot);
// Removes these snapshots and their statistics from a table's JSON, and cuts its snapshot log after the last of them.
void RemoveSnapshots(const std::set<int64_t>& ids, Json& json);

}  // namespace lakefeed::iceberg
