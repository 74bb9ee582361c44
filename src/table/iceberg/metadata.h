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

// The first of these that is set says where data files go.
inline constexpr std::string_view kDataFolderProperties[] = {"write.data.path", "write.object-storage.path",
                                                             "write.folder-storage.path"};
inline constexpr std::string_view kMetadataFolderProperty = "write.metadata.path";

inline constexpr std::string_view kNameMappingProperty = "schema.name-mapping.default";
inline constexpr std::string_view kMergeModeProperty = "write.merge.mode";

// One metadata file. It is kept as its JSON, so that a commit keeps whatever we do not understand; what version 1
// leaves out is filled in. Immutable, and cheap to copy.
class Metadata {
 public:
  // No table.
  Metadata() = default;
  // `file` is empty for a table that is yet to be committed. Throws DamagedFile or Json::exception, and kConfig for
  // a format version that we lack. What `is_ours`, made of checked metadata, is not checked again.
  Metadata(Json json, std::string file, bool is_ours = false);
  // The bytes may be gzipped.
  static Metadata Parse(std::string_view bytes, std::string file);

  bool exists() const { return state_ != nullptr; }
  const Json& json() const;
  const std::string& file() const;

  int format_version() const { return json().at("format-version"); }
  // Without a slash at the end, as are the folders.
  std::string location() const;
  std::string DataFolder() const;
  std::string MetadataFolder() const;
  int64_t last_sequence() const { return MemberOr<int64_t>(json(), "last-sequence-number", 0); }

  std::optional<std::string> Property(std::string_view key) const;
  int64_t IntegerProperty(std::string_view key, int64_t fallback) const;
  bool BoolProperty(std::string_view key, bool fallback) const;

  // These throw DamagedFile if there is none.
  const Json& SchemaWithId(int id) const;
  const Json& CurrentSchema() const { return SchemaWithId(json().at("current-schema-id")); }
  const Json& SpecWithId(int id) const;
  int default_spec_id() const { return json().at("default-spec-id"); }

  // Null if there is none.
  const Json* SnapshotWithId(int64_t id) const;
  // Of the main branch.
  const Json* Head() const;

  // The metadata after `updates`, which are as the REST protocol spells them, to be stored as `file`.
  Metadata Updated(const Json& updates, std::string file, int64_t now_ms) const;
  // The earlier files that it lists, oldest first.
  std::vector<std::string> EarlierFiles() const;
  // Whether the table's properties ask for gzip, and for files that leave the list to be deleted.
  bool wants_gzip() const;
  bool deletes_old_metadata() const { return BoolProperty(kDeleteOldMetadataProperty, false); }
  int64_t earlier_files_max() const;
  // The bytes of the file.
  std::string Encode() const;

  static constexpr std::string_view kDeleteOldMetadataProperty = "write.metadata.delete-after-commit.enabled";

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

inline int64_t IdOf(const Json& snapshot) { return snapshot.at("snapshot-id"); }
inline int64_t SequenceOf(const Json& snapshot) { return MemberOr<int64_t>(snapshot, "sequence-number", 0); }
std::optional<int64_t> ParentOf(const Json& snapshot);

// All that decides how a commit's files and manifests are written.
Json EssenceOf(const Metadata& metadata);
// Differs after every commit, whether or not the catalog tells the file.
std::string VersionName(const Metadata& metadata);

// The lists of statistics files in a table's JSON.
inline constexpr const char* kStatisticsLists[] = {"statistics", "partition-statistics"};

// Adds the updates that make a new snapshot the head of the main branch.
void AddHead(Json& updates, const Metadata& base, Json snapshot);
// Takes them out of a table's JSON, with their statistics.
void RemoveSnapshots(const std::set<int64_t>& ids, Json& json);

}  // namespace lakefeed::iceberg
