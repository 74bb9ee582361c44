#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "table/edit.h"
#include "table/iceberg/manifest.h"
#include "table/iceberg/metadata.h"

namespace lakefeed::iceberg {

// What a snapshot adds and removes, as its summary counts it.
class ChangeCounts {
 public:
  // Counts an entry that was added or deleted.
  void Add(const ManifestEntry& entry);
  void Add(const ChangeCounts& other);
  // The snapshot's `summary`. It includes each total that can be worked out from the parent's summary. `parent` is null
  // for a first snapshot.
  Json Summary(const Json* parent) const;

 private:
  std::map<std::string, int64_t> added_;
  std::map<std::string, int64_t> removed_;
};

// The layout for rewriting manifests of `spec`. Throws kConfig unless lakefeed knows all of the spec's transforms.
ManifestLayout LayoutForChanges(const Metadata& table, PartitionSpec spec, bool holds_deletes);

// Applies a TableEdit to the manifests that a new snapshot inherits.
class ManifestEditor {
 public:
  // Writes the entries as a new manifest, and returns its row for the manifest list.
  using Storer = std::function<ManifestFile(const ManifestLayout&, std::vector<ManifestEntry>&)>;

  // The paths of new delete files start with `prefix`. `table`, `edit` and `access` must outlive the editor.
  ManifestEditor(const Metadata& table, const TableEdit& edit, int64_t snapshot_id, std::string prefix,
                 FileAccess& access);

  // Replaces the manifests that must change with new ones, written by `store`, and adds the changes to `counts`. Each
  // file of the edit must be live in `manifests`. Delete files are written only once, however often this is called.
  void Apply(std::vector<ManifestFile>& manifests, const Storer& store, ChangeCounts& counts);

 private:
  struct DataEdits;

  PartitionSpec SpecOf(int64_t id) const;
  // A manifest's live entries, with the status kExisting that they would have in a new manifest.
  std::vector<ManifestEntry> ReadLive(const ManifestFile& manifest) const;
  void Remove(ManifestEntry& entry, ChangeCounts& counts) const;
  DataEdits EditData(std::vector<ManifestFile>& manifests, const Storer& store, ChangeCounts& counts) const;
  bool IsSpent(const ManifestEntry& deletes, const PartitionSpec& spec, const DataEdits& edits) const;

  const Metadata& table_;
  std::multimap<std::string_view, const FileChange*> changes_;  // by the name of the file
  int64_t snapshot_id_;
  std::string prefix_;
  FileAccess& access_;
  FieldFinder finder_;
  std::optional<std::multimap<int64_t, ManifestEntry>> new_deletes_;  // by spec
};

}  // namespace lakefeed::iceberg
