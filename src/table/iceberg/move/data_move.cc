// Each live file leaves the table and comes back under its new path, with its sequence number and its row ids, so that
// every delete applies as before.

#include "table/iceberg/move/data_move.h"

#include "table/iceberg/iceberg_schema.h"
#include "table/iceberg/move/file_inventory.h"
#include "table/iceberg/move/file_mover.h"
#include "table/iceberg/read/delete_index.h"
#include "table/iceberg/write/snapshot_writer.h"

namespace lakefeed::iceberg {
namespace {

ManifestLayout LayoutForMove(const Metadata& table, int64_t spec_id, bool holds_deletes) {
  const FieldFinder finder(table, SchemaForWriting(table.CurrentSchema()));
  return LayoutForChanges(table, ReadSpec(table.SpecWithId(static_cast<int>(spec_id)), finder), holds_deletes);
}

// The snapshot that replaces the files. Each round offers it again, and reuses the manifests written so far.
class Replacement {
 public:
  Replacement(Metadata table, const FileMover& files, FileAccess& access, const Runtime& runtime)
      : table_(std::move(table)),
        files_(files),
        access_(access),
        layout_(LayoutForMove(table_, table_.default_spec_id(), false)),
        writer_(table_, layout_, no_files_, no_edit_, Operation::kCompact, "moved-", access, runtime) {
    writer_.SetEditor(std::bind_front(&Replacement::Edit, this));
  }

  bool Suits(const Metadata& base) const {
    return base.SnapshotWithId(writer_.snapshot_id()) == nullptr && EssenceOf(base) == EssenceOf(table_);
  }
  SnapshotWriter& writer() { return writer_; }
  // Whether the snapshot that was last written moves any file.
  bool has_changes() const { return has_changes_; }

 private:
  struct Moved {
    std::optional<ManifestFile> manifest;  // nothing if no file of it moves
    ChangeCounts counts;
  };

  // Gives an entry its new paths. False if it stays as it is.
  bool MoveEntry(ManifestEntry& entry) const {
    EntryFile file{entry.status, entry.content, entry.path, entry.format,
                   entry.rows,   entry.bytes,   {},         entry.referenced_file};
    if (file.names_paths())
      std::tie(file.lower_path, file.upper_path) =
          std::tie(entry.metrics[kFilePathId].lower, entry.metrics[kFilePathId].upper);
    if (!files_.Move(file)) throw ObjectChanged(entry.path, true);
    if (file.path == entry.path && file.referenced_file == entry.referenced_file) return false;
    std::tie(entry.path, entry.bytes, entry.referenced_file) = std::tie(file.path, file.bytes, file.referenced_file);
    if (file.names_paths())
      std::tie(entry.metrics[kFilePathId].lower, entry.metrics[kFilePathId].upper) =
          std::tie(file.lower_path, file.upper_path);
    if (!file.has_new_layout) return true;
    entry.split_offsets.clear();
    for (auto& [column, metric] : entry.metrics) metric.bytes.reset();
    return true;
  }

  Moved MoveManifest(const ManifestFile& manifest, const ManifestEditor::Storer& store) const {
    const ManifestLayout layout = LayoutForMove(table_, manifest.spec_id, manifest.holds_deletes != 0);
    Moved moved;
    std::vector<ManifestEntry> entries;
    bool has_changes = false;
    ReadManifest(manifest, layout.spec(), access_, [&](ManifestEntry& entry) {
      if (std::exchange(entry.status, ManifestEntry::kExisting) == ManifestEntry::kDeleted) return;
      if (ManifestEntry added = entry; MoveEntry(added)) {
        has_changes = true;
        entry.status = ManifestEntry::kDeleted;
        added.status = ManifestEntry::kAdded;
        entry.snapshot_id = added.snapshot_id = writer_.snapshot_id();
        added.file_sequence.reset();
        moved.counts.Add(entry);
        moved.counts.Add(entries.emplace_back(std::move(added)));
      }
      entries.push_back(std::move(entry));
    });
    if (has_changes) moved.manifest = store(layout, entries);
    return moved;
  }

  void Edit(std::vector<ManifestFile>& manifests, const ManifestEditor::Storer& store, ChangeCounts& counts) {
    has_changes_ = false;
    for (ManifestFile& manifest : manifests) {
      const auto key = std::pair(manifest.path, manifest.first_row_id);
      if (!moved_.contains(key)) moved_[key] = MoveManifest(manifest, store);
      const Moved& moved = moved_[key];
      if (!moved.manifest) continue;
      manifest = *moved.manifest;
      counts.Add(moved.counts);
      has_changes_ = true;
    }
  }

  const Metadata table_;
  const FileMover& files_;
  FileAccess& access_;
  const ManifestLayout layout_;
  const std::vector<PendingFile> no_files_;
  const TableEdit no_edit_;
  SnapshotWriter writer_;
  std::map<std::pair<std::string, std::optional<int64_t>>, Moved> moved_;  // by manifest and its first row id
  bool has_changes_ = false;
};

class DataMove final : public TableMove {
 public:
  DataMove(Committer& committer, FileAccess& access, const MoveTerms& terms, const Runtime& runtime)
      : committer_(committer),
        access_(access),
        terms_(terms),
        runtime_(runtime),
        files_(access, terms),
        inventory_(access) {}

  std::string TableId() const override { return MemberOr<std::string>(committer_.current().json(), "table-uuid", ""); }
  std::string Version() const override { return VersionName(committer_.current()); }
  bool Stays(const Location& file) const override { return files_.Stays(file); }
  bool WritesToDestination() const override { return files_.Stays(access_.Locate(committer_.current().DataFolder())); }

  void Pin() override { pinned_ = committer_.current(); }
  CommitNames ReadDestination() override { return {}; }

  void TakeInventory(const NamedFileVisitor& visit) override {
    const auto collect = [&](const NamedFile& file) {
      if (!has_files_to_move_ && !Stays(access_.Locate(file.path))) has_files_to_move_ = true;
      visit(file);
    };
    access_.Decoding(pinned_.file(),
                     [&] { found_ = inventory_.Visit(pinned_, FileInventory::Scope::kRowsOfHead, collect); });
  }

  CommitNames Prepare(const SizeFinder& size_of) override {
    files_.MoveDeletes(pinned_, found_.position_files, size_of);
    for (const std::string& manifest : found_.manifests) inventory_.Finish(manifest);
    updates_ = Json::array();
    if (const std::string folder = files_.NewFolder(pinned_.DataFolder(), "data"); folder != pinned_.DataFolder())
      updates_.push_back({{"action", "set-properties"}, {"updates", {{kDataFolderProperties[0], folder}}}});
    if (pinned_.Head() == nullptr || !has_files_to_move_) return {};
    access_.Decoding(pinned_.file(), [&] {
      if (!replacement_ || !replacement_->Suits(pinned_))
        replacement_ = std::make_unique<Replacement>(pinned_, files_, access_, runtime_);
      Json snapshot = replacement_->writer().WriteOnto(pinned_);
      if (replacement_->has_changes()) AddHead(updates_, pinned_, std::move(snapshot));
    });
    return {};
  }

  bool Publish() override {
    if (Version() != VersionName(pinned_)) return false;
    if (!updates_.empty()) {
      committer_.Commit(pinned_, updates_);
      Release();
      committer_.Refresh();
    }
    const Json* const landed =
        replacement_ ? committer_.current().SnapshotWithId(replacement_->writer().snapshot_id()) : nullptr;
    if (!WritesToDestination() || (replacement_ && replacement_->has_changes() && landed == nullptr)) return false;
    committer_.Announce();
    if (!replacement_) return true;
    const SnapshotWriter& writer = replacement_->writer();
    for (const std::string& spent : landed != nullptr ? writer.SpentBeside(*landed) : std::vector<std::string>())
      access_.Delete(spent);
    return true;
  }

  // A REST catalog could be held only by renaming the table.
  void Hold() override {
    if (!terms_.to.catalog.is_rest()) committer_.Hold();
  }
  void Release() override { committer_.Release(); }

 private:
  Committer& committer_;
  FileAccess& access_;
  const MoveTerms& terms_;
  const Runtime& runtime_;
  FileMover files_;
  FileInventory inventory_;
  FileInventory::Findings found_;
  Metadata pinned_;
  std::unique_ptr<Replacement> replacement_;
  std::atomic<bool> has_files_to_move_ = false;
  Json updates_;
};

}  // namespace

std::unique_ptr<TableMove> NewDataMove(Committer& committer, FileAccess& access, const MoveTerms& terms,
                                       const Runtime& runtime) {
  return std::make_unique<DataMove>(committer, access, terms, runtime);
}

}  // namespace lakefeed::iceberg
