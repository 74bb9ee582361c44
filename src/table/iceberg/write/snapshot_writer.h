#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/iceberg/write/manifest_editor.h"

namespace lakefeed::iceberg {

// Writes the manifests and the list of one commit, on top of whichever snapshot each try finds. All tries give
// a snapshot with one id.
class SnapshotWriter {
 public:
  // `table` has the commit's schema. Each file's entry is one record of `layout`. The arguments must outlive it.
  SnapshotWriter(const Metadata& table, const ManifestLayout& layout, const std::vector<PendingFile>& files,
                 const TableEdit& edit, Operation operation, std::string name_prefix, FileAccess& access,
                 const Runtime& runtime);

  // Changes the manifests that a snapshot inherits, at each try.
  using Editor = std::function<void(std::vector<ManifestFile>&, const ManifestEditor::Storer&, ChangeCounts&)>;
  void SetEditor(Editor editor) { editor_ = std::move(editor); }

  int64_t snapshot_id() const { return snapshot_id_; }
  // The snapshot that follows the head of `base`. All that it names is durable.
  Json WriteOnto(const Metadata& base);
  // The files that only the other tries name, once this one has landed.
  std::vector<std::string> SpentBeside(const Json& landed) const;

 private:
  struct Merge {
    std::vector<std::string> inputs;
    ManifestFile output;
  };

  std::string Store(std::string_view kind, std::string_view bytes);
  ManifestFile StoreManifest(const ManifestLayout& layout, AvroWriter& writer, const ManifestTally& tally);
  ManifestFile StoreEntries(const ManifestLayout& layout, std::vector<ManifestEntry>& entries);
  ManifestFile WriteAdded();
  std::vector<ManifestFile> Inherit(const Metadata& base);
  void MergeSmall(const Metadata& base, std::vector<ManifestFile>& manifests);
  const char* OperationName() const;

  const Metadata& table_;
  const ManifestLayout& layout_;
  const std::vector<PendingFile>& files_;
  const Operation operation_;
  FileAccess& access_;
  const Runtime& runtime_;
  int64_t snapshot_id_ = 0;
  std::string name_prefix_;
  Editor editor_;
  std::optional<ManifestFile> added_;
  ChangeCounts added_counts_;
  std::optional<Merge> merge_;
  std::vector<std::string> written_;
  std::map<std::string, std::vector<std::string>> named_by_list_;  // of those
};

}  // namespace lakefeed::iceberg
