#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "table/iceberg/move/file_inventory.h"
#include "table/iceberg/move/file_mover.h"

namespace lakefeed::iceberg {

// Rewrites an Iceberg table's metadata for its new place: first delete files, then manifests, then manifest lists,
// since each level records the sizes of the one below. It remembers what it has written, so each round pays only for
// what is new. One thread at a time.
class MetadataMover {
 public:
  // The arguments must outlive the mover.
  MetadataMover(FileAccess& access, const MoveTerms& terms)
      : access_(access), terms_(terms), files_(access, terms), inventory_(access) {}

  const FileMover& files() const { return files_; }

  // Visits the files to move, except those whose metadata an earlier round has written. `table` must last until the
  // next TakeInventory.
  void TakeInventory(const Metadata& table, const NamedFileVisitor& visit);
  // Writes the delete files, manifests and manifest lists of the inventoried snapshots whose files are all there. Call
  // it once the files are copied.
  void MoveSnapshots(const Metadata& table, const SizeFinder& size_of);
  // The JSON that the current or an earlier metadata file has at the new place. It keeps only the snapshots that
  // MoveSnapshots has moved, and its metadata log is empty. Returns JSON null if the version's current snapshot was not
  // moved. Thread-safe.
  Json MoveJson(const Metadata& version) const;

 private:
  // Writes a manifest at the new place and returns its size; nothing if a file that it needs is gone.
  std::optional<int64_t> MoveManifest(const std::string& path) const;
  // Writes a snapshot's manifest list at the new place; false if one of its manifests was not moved.
  bool MoveList(const Json& snapshot) const;
  void MoveProperties(Json& properties) const;

  FileAccess& access_;
  const MoveTerms& terms_;
  FileMover files_;
  FileInventory inventory_;
  FileInventory::Findings found_;
  std::map<std::string, int64_t> manifest_bytes_;
  std::set<int64_t> snapshots_;
};

}  // namespace lakefeed::iceberg
