#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "table/iceberg/manifest.h"

// Reads and changes what manifests and their lists say of places. Each file keeps its own schema, and every other field
// its bytes. All throw DamagedFile.
namespace lakefeed::iceberg {

// What an entry says of its file.
struct EntryFile {
  int64_t status = ManifestEntry::kAdded;
  int64_t content = ManifestEntry::kData;
  std::string path;
  std::string format;
  int64_t rows = 0;
  int64_t bytes = 0;
  std::optional<std::string> key_metadata = {};
  std::optional<std::string> referenced_file = {};
  // Of the paths in a file of position deletes.
  std::optional<std::string> lower_path = {};
  std::optional<std::string> upper_path = {};
  bool has_new_layout = false;  // its columns' sizes and its splits no longer hold

  bool is_live() const { return status != ManifestEntry::kDeleted; }
  bool names_paths() const { return content == ManifestEntry::kPositionDeletes; }
};

void VisitEntryFiles(std::string_view manifest, const std::function<void(const EntryFile&)>& visit);
// `change` may set the path, the size, the referenced file and the layout, and change or clear the bounds.
std::string PatchManifest(std::string_view manifest, const std::function<void(EntryFile&)>& change);
// `change` takes a manifest's path and length.
std::string PatchManifestList(std::string_view list, const std::function<void(std::string&, int64_t&)>& change);

}  // namespace lakefeed::iceberg
