#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "table/iceberg/manifest.h"

// Reads and changes the paths and sizes in manifests and manifest lists. Each file keeps its own Avro schema, and every
// other field keeps its bytes.
namespace lakefeed::iceberg {

// What a manifest entry says of its file.
struct EntryFile {
  int64_t status = ManifestEntry::kAdded;
  int64_t content = ManifestEntry::kData;
  std::string path;
  std::string format;
  int64_t rows = 0;
  int64_t bytes = 0;
  std::optional<std::string> key_metadata = {};
  std::optional<std::string> referenced_file = {};
  // The bounds of the data file paths in a file of position deletes.
  std::optional<std::string> lower_path = {};
  std::optional<std::string> upper_path = {};
  bool has_new_layout = false;  // the file was rewritten, so its column sizes and split offsets are dropped

  bool is_live() const { return status != ManifestEntry::kDeleted; }
  // Whether the file's contents name data files, so that a move must rewrite it.
  bool names_paths() const { return content == ManifestEntry::kPositionDeletes; }
};

// Visits each entry in the bytes of a manifest. Throws DamagedFile.
void VisitEntryFiles(std::string_view manifest, const std::function<void(const EntryFile&)>& visit);
// Returns the bytes of a manifest after `change` has been applied to each entry. `change` may set `path`, `bytes`,
// `referenced_file` and `has_new_layout`, and change or clear the two path bounds. Throws DamagedFile.
std::string PatchManifest(std::string_view manifest, const std::function<void(EntryFile&)>& change);
// Returns the bytes of a manifest list after `change` has been applied to each manifest's path and length. Throws
// DamagedFile.
std::string PatchManifestList(std::string_view list, const std::function<void(std::string&, int64_t&)>& change);

}  // namespace lakefeed::iceberg
