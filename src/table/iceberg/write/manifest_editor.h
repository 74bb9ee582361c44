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
  // With the totals that follow from the parent's, where it has them.
  Json Summary(const Json* parent) const;

 private:
  std::map<std::string, int64_t> added_;
  std::map<std::string, int64_t> removed_;
};

// Throws kConfig unless all of the spec's transforms are known.
ManifestLayout LayoutForChanges(const Metadata& table, PartitionSpec spec, bool holds_deletes);

// Makes a snapshot's manifests say what an edit does to the files before it.
class ManifestEditor {
 public:
  using Storer = std::function<ManifestFile(const ManifestLayout&, std::vector<ManifestEntry>&)>;

  // The paths of delete files start with `prefix`. The arguments must outlive it.
  ManifestEditor(const Metadata& table, const TableEdit& edit, int64_t snapshot_id, std::string prefix,
                 FileAccess& access);

  // Replaces those that must change by what `store` gives. Each file of the edit must be live in them. Delete files
  // are written once, however often this is called.
  void Apply(std::vector<ManifestFile>& manifests, const Storer& store, ChangeCounts& counts);

 private:
  struct DataEdits;

  PartitionSpec SpecOf(int64_t id) const;
  // The live entries, as they would stand in a new manifest.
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
