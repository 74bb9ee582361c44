#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

// What Arroyo's filesystem sink stores, in the terms of its layout V2.
namespace lakefeed::arroyo {

// The statistics that Arroyo keeps of a file for an Iceberg commit.
struct IcebergMetadata {
  struct Column {
    int64_t stored_bytes = 0;
    int64_t values = 0;
    int64_t nulls = 0;
    std::optional<std::string> min;
    std::optional<std::string> max;

    bool operator==(const Column&) const = default;
  };

  int64_t rows = 0;
  std::vector<int64_t> split_offsets;
  std::map<int64_t, Column> columns;  // by field id

  bool operator==(const IcebergMetadata&) const = default;
};

// An unfinished multipart upload.
struct Multipart {
  std::string id;
  std::vector<std::string> parts;  // their tags

  bool operator==(const Multipart&) const = default;
};

// A file that was being written. The parts of its upload, if it has one, and then `data` make it whole.
struct OpenFile {
  std::string path;
  int64_t total_size = 0;  // of the parts
  std::string data;
  std::optional<IcebergMetadata> metadata;
  std::optional<Multipart> upload;
  bool has_uncounted_part = false;  // V1 leaves a closing part out of the size

  bool operator==(const OpenFile&) const = default;
};

// A closed file whose commit may not have happened. Without an upload, it is in place.
struct FileToCommit {
  std::string path;
  int64_t total_size = 0;
  std::optional<IcebergMetadata> metadata;
  std::optional<Multipart> upload;

  bool operator==(const FileToCommit&) const = default;
};

// A file of the local sink, which is written under a temporary name.
struct LocalFile {
  std::string temporary;
  std::string destination;
  std::optional<int64_t> bytes_written;  // set if it was open
  std::string suffix;

  bool operator==(const LocalFile&) const = default;
};

// The layouts of a sink's state. V1 gained fields in Arroyo 0.15, under the same state version; until then its paths
// were whole keys.
enum class Layout : uint8_t { kV2, kV1, kEarlyV1, kLocal, kEarlyLocal };
std::string_view NameOf(Layout layout);

// The state of a filesystem sink, for all its subtasks together.
struct SinkState {
  Layout layout = Layout::kV2;
  std::vector<OpenFile> open_files;
  std::vector<FileToCommit> files_to_commit;
  std::vector<LocalFile> local_files;
  int64_t file_index = 0;
  int64_t delta_version = -1;
  std::optional<bool> writes_table;  // whether the sink writes a table, if the state shows that
};

// One encoded value of a state table, with the state version of its encoding.
struct StateValue {
  std::string bytes;
  int64_t version = 0;
  std::string where = {};  // for messages
};

// The encoded state of a filesystem sink.
struct SinkValues {
  std::vector<StateValue> recovery;     // the table `r`
  std::vector<StateValue> pre_commits;  // the table `p`
  std::vector<StateValue> commits;      // what the operator's metadata holds for `p`
};

// Decodes a sink's state in the layout that fits all its bytes, and migrates V1. Throws kData for damage, and for a
// file in a state that cannot be migrated.
SinkState DecodeSink(const SinkValues& values);

}  // namespace lakefeed::arroyo
