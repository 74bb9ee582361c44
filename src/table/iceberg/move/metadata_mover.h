#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "table/iceberg/move/file_inventory.h"
#include "table/iceberg/move/file_mover.h"

namespace lakefeed::iceberg {

// Rewrites a table's metadata from the leaves up, since each level records the sizes of the one below. It remembers
// what it has written, so each round pays only for what is new. One thread at a time.
class MetadataMover {
 public:
  // The arguments must outlive it.
  MetadataMover(FileAccess& access, const MoveTerms& terms)
      : access_(access), terms_(terms), files_(access, terms), inventory_(access) {}

  const FileMover& files() const { return files_; }

  // `table` must last until the next TakeInventory.
  void TakeInventory(const Metadata& table, const NamedFileVisitor& visit);
  // Writes the deletes, manifests and lists of the snapshots whose files are all there.
  void MoveSnapshots(const Metadata& table, const SizeFinder& size_of);
  // The JSON of this or an earlier version at the new place, with only those snapshots, and no list of earlier files.
  // Null if its current snapshot is not among them. Thread-safe.
  Json MoveJson(const Metadata& version) const;

 private:
  // Both give nothing, or false, if a file is gone.
  std::optional<int64_t> MoveManifest(const std::string& path) const;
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
