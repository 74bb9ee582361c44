#include "table/iceberg/move/file_inventory.h"

#include "base/text.h"

namespace lakefeed::iceberg {

class FileInventory::Walk {
 public:
  Walk(const FileInventory& inventory, Scope scope, const NamedFileVisitor& visit)
      : access_(inventory.access_), finished_(inventory.finished_), scope_(scope), visit_(visit) {}

  void VisitSnapshots(const std::vector<const Json*>& snapshots, Need need) {
    std::vector<ManifestFile> manifests;
    ParallelFor(snapshots.size(), kRequestConcurrency, [&](size_t i) {
      const std::string list = MemberOr<std::string>(*snapshots[i], "manifest-list", "");
      if (finished_.contains(list)) return;
      // Version 1 may list manifests in the snapshot itself, and then tells nothing of them.
      std::vector<ManifestFile> listed;
      for (const Json& path : list.empty() ? snapshots[i]->at("manifests") : Json())
        listed.push_back({.path = path, .bytes = -1});
      if (!list.empty() && !Reading({list, need}, [&] { listed = ReadManifestList(*snapshots[i], access_); })) return;
      const std::scoped_lock lock(mutex_);
      found_.snapshots.push_back(snapshots[i]);
      for (ManifestFile& manifest : listed) {
        if (!finished_.contains(manifest.path) && seen_.insert(manifest.path).second)
          manifests.push_back(std::move(manifest));
      }
    });
    ParallelFor(manifests.size(), kRequestConcurrency, [&](size_t i) {
      const ManifestFile& manifest = manifests[i];
      if (!Reading({.path = manifest.path, .need = need, .bytes = manifest.bytes},
                   [&] { VisitManifest(manifest, need); }))
        return;
      const std::scoped_lock lock(mutex_);
      found_.manifests.insert(manifest.path);
    });
  }

  Findings TakeFindings() { return std::move(found_); }

 private:
  // Runs `read` on a manifest or a manifest list, and reports the file. False if it is missing or damaged.
  bool Reading(NamedFile file, const std::function<void()>& read) const {
    file.carriage = Carriage::kRewritten;
    try {
      access_.Decoding(file.path, read);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw;
      file.fault = error.what();
    }
    if (scope_ != Scope::kRowsOfHead || !file.fault.empty()) visit_(file);
    return file.fault.empty();
  }

  void VisitManifest(const ManifestFile& manifest, Need need) {
    const std::string bytes = access_.Read(manifest.path);
    int64_t entries = 0;
    VisitEntryFiles(bytes, [&](const EntryFile& file) {
      ++entries;
      if (!file.is_live()) return;
      if (!file.key_metadata.value_or("").empty())
        throw Error(ErrorKind::kConfig, "{} uses Iceberg's encryption, which lakefeed lacks; use another engine",
                    file.path);
      const bool is_parquet = EqualsIgnoringCase(file.format, "parquet");
      visit_({file.path, need, file.names_paths() ? Carriage::kRewritten : Carriage::kCopied, file.bytes,
              is_parquet ? file.rows : -1, is_parquet});
      if (!file.names_paths()) return;
      const std::scoped_lock lock(mutex_);
      found_.position_files.emplace(file.path, FoldCase(file.format));
    });
    // A file that was cut between two blocks is still valid Avro, so its size and entry count are checked.
    if (std::ssize(bytes) < manifest.bytes &&
        entries < manifest.added_files.value_or(0) + manifest.existing_files.value_or(0))
      throw DamagedFile("it is cut short");
  }

  FileAccess& access_;
  const std::set<std::string>& finished_;
  const Scope scope_;
  const NamedFileVisitor& visit_;
  std::mutex mutex_;
  std::set<std::string> seen_;
  Findings found_;
};

FileInventory::Findings FileInventory::Visit(const Metadata& table, Scope scope, const NamedFileVisitor& visit) {
  Walk walk(*this, scope, visit);
  const Json* const head = table.Head();
  if (head != nullptr) walk.VisitSnapshots({head}, Need::kLive);
  if (scope == Scope::kRowsOfHead) return walk.TakeFindings();
  std::vector<const Json*> others;
  for (const Json& snapshot : Member(table.json(), "snapshots")) {
    if (scope == Scope::kAll && &snapshot != head) others.push_back(&snapshot);
  }
  walk.VisitSnapshots(others, Need::kHistory);
  for (const char* list : kStatisticsLists) {
    for (const Json& statistics : Member(table.json(), list)) {
      const Json* const snapshot = table.SnapshotWithId(IdOf(statistics));
      if (snapshot == nullptr || (scope != Scope::kAll && snapshot != head)) continue;
      visit({.path = statistics.at("statistics-path"),
             .need = Need::kHistory,
             .bytes = MemberOr<int64_t>(statistics, "file-size-in-bytes", -1)});
    }
  }
  return walk.TakeFindings();
}

}  // namespace lakefeed::iceberg
