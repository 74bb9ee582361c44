#include "table/iceberg/write/manifest_editor.h"

#include <algorithm>
#include <set>

#include "base/version.h"
#include "table/iceberg/iceberg_schema.h"
#include "table/iceberg/read/delete_index.h"
#include "table/iceberg/write/delete_writer.h"

namespace lakefeed::iceberg {
namespace {

// Delete manifests below this size are merged whenever an edit adds deletes for their spec.
constexpr int64_t kSmallManifestBytes = kMiB;

}  // namespace

void ChangeCounts::Add(const ManifestEntry& entry) {
  auto& counts = entry.status == ManifestEntry::kDeleted ? removed_ : added_;
  const bool is_data = entry.content == ManifestEntry::kData;
  const bool has_positions = entry.content == ManifestEntry::kPositionDeletes;
  ++counts[is_data ? "data-files" : "delete-files"];
  counts[is_data ? "records" : (has_positions ? "position-deletes" : "equality-deletes")] += entry.rows;
  counts["files-size"] += entry.vector_bytes.value_or(entry.bytes);
  if (!is_data)
    ++counts[entry.vector_bytes ? "dvs" : (has_positions ? "position-delete-files" : "equality-delete-files")];
}

void ChangeCounts::Add(const ChangeCounts& other) {
  for (const auto& [what, count] : other.added_) added_[what] += count;
  for (const auto& [what, count] : other.removed_) removed_[what] += count;
}

Json ChangeCounts::Summary(const Json* parent) const {
  Json summary = {{"engine-name", "lakefeed"}, {"engine-version", kVersion}};
  for (const auto& [what, count] : added_) summary["added-" + what] = std::to_string(count);
  for (const auto& [what, count] : removed_)
    summary[(what == "data-files" || what == "records" ? "deleted-" : "removed-") + what] = std::to_string(count);
  for (const std::string what :
       {"data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes"}) {
    const auto in = [&](const auto& counts) { return counts.contains(what) ? counts.at(what) : 0; };
    const auto before =
        ParseInteger(parent == nullptr ? "0" : MemberOr<std::string>(Member(*parent, "summary"), "total-" + what, ""));
    if (before) summary["total-" + what] = std::to_string(*before + in(added_)-in(removed_));
  }
  return summary;
}

// What an edit has found out about the data files that stay in the table.
struct ManifestEditor::DataEdits {
  std::vector<RowsToDelete> marked;
  std::vector<int64_t> marked_specs;
  std::map<std::string, int64_t> least_sequences;  // by partition; "" stands for all
};

ManifestEditor::ManifestEditor(const Metadata& table, const TableEdit& edit, int64_t snapshot_id, std::string prefix,
                               FileAccess& access)
    : table_(table),
      snapshot_id_(snapshot_id),
      prefix_(std::move(prefix)),
      access_(access),
      finder_(table, SchemaForWriting(table.CurrentSchema())) {
  for (const FileChange& change : edit.changes) changes_.emplace(BaseName(change.file.path), &change);
}

PartitionSpec ManifestEditor::SpecOf(int64_t id) const {
  return ReadSpec(table_.SpecWithId(static_cast<int>(id)), finder_);
}

ManifestLayout LayoutForChanges(const Metadata& table, PartitionSpec spec, bool holds_deletes) {
  for (const SpecField& field : spec.fields) {
    if (field.transform) continue;
    throw Error(ErrorKind::kConfig,
                "cannot change the table's files that are partitioned by '{}', whose transform {} lakefeed cannot "
                "compute; rewrite them with another engine",
                field.name, field.transform_name);
  }
  return {table, std::move(spec), holds_deletes};
}

std::vector<ManifestEntry> ManifestEditor::ReadLive(const ManifestFile& manifest) const {
  std::vector<ManifestEntry> entries;
  ReadManifest(manifest, SpecOf(manifest.spec_id), access_, [&](ManifestEntry& entry) {
    if (std::exchange(entry.status, ManifestEntry::kExisting) != ManifestEntry::kDeleted)
      entries.push_back(std::move(entry));
  });
  return entries;
}

void ManifestEditor::Remove(ManifestEntry& entry, ChangeCounts& counts) const {
  entry.status = ManifestEntry::kDeleted;
  entry.snapshot_id = snapshot_id_;
  counts.Add(entry);
}

ManifestEditor::DataEdits ManifestEditor::EditData(std::vector<ManifestFile>& manifests, const Storer& store,
                                                   ChangeCounts& counts) const {
  DataEdits edits;
  std::set<const FileChange*> found;
  std::mutex mutex;
  ParallelFor(manifests.size(), kRequestConcurrency, [&](size_t i) {
    if (manifests[i].holds_deletes != 0) return;
    std::vector<ManifestEntry> entries = ReadLive(manifests[i]);
    const PartitionSpec spec = SpecOf(manifests[i].spec_id);
    const std::scoped_lock lock(mutex);
    for (ManifestEntry& entry : entries) {
      for (auto [named, end] = changes_.equal_range(BaseName(entry.path)); named != end; ++named) {
        const FileChange& change = *named->second;
        if (change.file.path != entry.path || entry.status == ManifestEntry::kDeleted) continue;
        const bool is_new = found.insert(&change).second;
        if (!change.deleted) Remove(entry, counts);
        if (!change.deleted || !is_new) continue;
        edits.marked.push_back({entry, &*change.deleted});
        edits.marked_specs.push_back(spec.id);
      }
      if (entry.status == ManifestEntry::kDeleted) continue;
      for (const std::string& partition : {std::string(), PartitionKey(entry, spec)}) {
        int64_t& least = edits.least_sequences.try_emplace(partition, INT64_MAX).first->second;
        least = std::min(least, entry.sequence.value_or(0));
      }
    }
    if (std::ranges::contains(entries, ManifestEntry::kDeleted, &ManifestEntry::status))
      manifests[i] = store(LayoutForChanges(table_, spec, false), entries);
  });
  Require(found.size() == changes_.size(), "a file that a commit changes is live");
  return edits;
}

// Whether a delete file can be dropped: it applies only to a data file that leaves or gets new deletes, or it is older
// than every data file that it could apply to.
bool ManifestEditor::IsSpent(const ManifestEntry& deletes, const PartitionSpec& spec, const DataEdits& edits) const {
  const bool has_keys = deletes.content == ManifestEntry::kEqualityDeletes;
  if (const std::string target = has_keys ? "" : OnlyTargetOf(deletes); !target.empty()) {
    const auto [first, end] = changes_.equal_range(BaseName(target));
    return std::any_of(first, end,
                       [&](const auto& named) { return access_.IsSameFile(target, named.second->file.path); });
  }
  const auto least = edits.least_sequences.find(has_keys && spec.is_unpartitioned() ? "" : PartitionKey(deletes, spec));
  return least == edits.least_sequences.end() || deletes.sequence.value_or(0) - (has_keys ? 1 : 0) < least->second;
}

void ManifestEditor::Apply(std::vector<ManifestFile>& manifests, const Storer& store, ChangeCounts& counts) {
  const DataEdits edits = EditData(manifests, store, counts);
  if (!new_deletes_) {
    std::vector<ManifestEntry> written = WriteDeletes(edits.marked, table_.format_version(), prefix_, access_);
    new_deletes_.emplace();
    for (size_t i = 0; i < written.size(); ++i) new_deletes_->emplace(edits.marked_specs[i], std::move(written[i]));
  }
  std::map<int64_t, std::vector<ManifestEntry>> by_spec;
  for (const auto& [spec_id, entry] : *new_deletes_) {
    by_spec[spec_id].emplace_back(entry).snapshot_id = snapshot_id_;
    counts.Add(entry);
  }
  std::erase_if(manifests, [&](const ManifestFile& manifest) {
    if (manifest.holds_deletes == 0) return false;
    std::vector<ManifestEntry> entries = ReadLive(manifest);
    const PartitionSpec spec = SpecOf(manifest.spec_id);
    bool is_replaced = manifest.bytes < kSmallManifestBytes && by_spec.contains(manifest.spec_id);
    for (ManifestEntry& entry : entries) {
      if (!IsSpent(entry, spec, edits)) continue;
      Remove(entry, counts);
      is_replaced = true;
    }
    if (is_replaced) by_spec[manifest.spec_id].append_range(entries);
    return is_replaced;
  });
  for (auto& [spec_id, entries] : by_spec)
    manifests.push_back(store(LayoutForChanges(table_, SpecOf(spec_id), true), entries));
}

}  // namespace lakefeed::iceberg
