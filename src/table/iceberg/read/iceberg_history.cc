#include "table/iceberg/read/iceberg_history.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "format/avro/avro_file.h"
#include "table/iceberg/manifest.h"
#include "table/iceberg/read/iceberg_reader.h"
#include "table/iceberg/write/marker.h"

namespace lakefeed::iceberg {
namespace {

// The id of a table's state before its first snapshot.
constexpr int64_t kNoSnapshot = -1;

std::string OperationOf(const Json& snapshot) {
  return MemberOr<std::string>(Member(snapshot, "summary"), "operation", "");
}

class IcebergHistory final : public TableHistory {
 public:
  IcebergHistory(Metadata metadata, std::shared_ptr<FileAccess> access)
      : metadata_(std::move(metadata)), access_(std::move(access)) {}

  std::string Newest() override {
    const Json* const head = metadata_.Head();
    return head == nullptr ? PositionAt(kNoSnapshot, 0) : PositionAt(IdOf(*head), SequenceOf(*head));
  }

  std::string Start() override { return PositionAt(kNoSnapshot, 0); }
  std::string Before(std::string_view version) override {
    const Json* const first = FindSnapshot(metadata_, version);
    if (first == nullptr) return Newest();
    const int64_t parent = TrueParentOf(*first).value_or(kNoSnapshot);
    return PositionAt(parent, std::max<int64_t>(SequenceOf(*first) - 1, 0));
  }

  bool IsOwn(const std::string& position) override {
    const Json stored = ParseJson(position);
    return Member(stored, "format") == "iceberg" &&
           (Member(stored, "table").is_null() || stored["table"] == Member(metadata_.json(), "table-uuid"));
  }
  int64_t NumberOf(const std::string& position) override { return ParseJson(position).at("sequence"); }

  CommitRun After(const std::string& position, const RunLimits& limits) override {
    const Json start = ParseJson(position);
    std::vector<const Json*> unread = Since(start);
    int64_t last = start.at("snapshot");
    CommitRun run{.end = PositionAt(last, start.at("sequence"))};
    if (unread.empty()) return run;
    const auto shape = ReadShape(metadata_, metadata_.CurrentSchema(), access_);
    for (; !unread.empty() && !run.Reaches(limits) && run.end != limits.until; unread.pop_back()) {
      const Json& snapshot = *unread.back();
      if (OperationOf(snapshot) != "replace") run.Add(Describe(snapshot, last, *shape));
      last = IdOf(snapshot);
      run.end = PositionAt(last, SequenceOf(snapshot));
    }
    run.commits_left = std::ssize(unread);
    return run;
  }

  std::shared_ptr<const TableSnapshot> Read(const std::string& position, const std::string& /*shape*/) override {
    const auto snapshot = ReadShape(metadata_, metadata_.CurrentSchema(), access_);
    const Json stored = ParseJson(position);
    const int64_t id = stored.at("snapshot");
    const Json* const found = metadata_.SnapshotWithId(id);
    if (found != nullptr || id == kNoSnapshot) {
      snapshot->plan_files = PlanFiles(metadata_, found, *snapshot, FileChoice::kLive);
    } else if (const Json* const next = Since(stored).back(); OperationOf(*next) == "append") {
      snapshot->plan_files = PlanFiles(metadata_, next, *snapshot, FileChoice::kEarlier);
    } else {
      snapshot->plan_files = [access = access_, cause = Expired(id)](const Filter&) -> std::vector<DataFile> {
        access->ThrowGone(cause);
      };
    }
    return snapshot;
  }

  Receipts ReceiptsSince(int64_t time_ms) override {
    Receipts receipts{.is_whole = metadata_.Head() == nullptr};
    std::set<int64_t> seen;
    for (const Json* snapshot = metadata_.Head(); snapshot != nullptr && seen.insert(IdOf(*snapshot)).second;) {
      AddSnapshot(*snapshot, receipts);
      const auto parent = TrueParentOf(*snapshot);
      receipts.is_whole =
          TimeOf(*snapshot) <= time_ms || parent == kNoSnapshot || (!parent && SequenceOf(*snapshot) == 1);
      snapshot = parent && !receipts.is_whole ? metadata_.SnapshotWithId(*parent) : nullptr;
    }
    return receipts;
  }

 private:
  static int64_t TimeOf(const Json& snapshot) { return MemberOr<int64_t>(snapshot, "timestamp-ms", INT64_MAX); }

  // The head gives all its files, and an earlier snapshot those of the manifests that it wrote.
  void AddSnapshot(const Json& snapshot, Receipts& receipts) const {
    const FieldFinder finder(metadata_, {});
    const int64_t id = IdOf(snapshot);
    const bool is_append = OperationOf(snapshot) == "append";
    for (const ManifestFile& manifest : ReadManifestList(snapshot, *access_)) {
      if (&snapshot != metadata_.Head() && manifest.snapshot_id.value_or(id) != id) continue;
      ReadManifest(manifest, ReadSpec(metadata_.SpecWithId(static_cast<int>(manifest.spec_id)), finder), *access_,
                   [&](const ManifestEntry& entry) {
                     receipts.named.push_back(entry.path);
                     if (is_append && entry.status == ManifestEntry::kAdded && entry.snapshot_id == id)
                       receipts.appended.emplace_back(entry.path, TimeOf(snapshot));
                   });
    }
  }

  // The schema is there so that a change of columns alone makes another position.
  std::string PositionAt(int64_t id, int64_t sequence) const {
    return DumpJson({{"format", "iceberg"},
                     {"table", Member(metadata_.json(), "table-uuid")},
                     {"snapshot", id},
                     {"sequence", sequence},
                     {"schema", Member(metadata_.json(), "current-schema-id")}});
  }

  std::string Expired(int64_t id) const {
    return fmt::format("the snapshot {} of {} has expired", id, metadata_.location());
  }

  // The id of a snapshot's parent. Some engines forget a parent when it expires, but the manifest list still names it.
  // Nothing if the list does not say either.
  std::optional<int64_t> TrueParentOf(const Json& snapshot) const {
    std::optional<int64_t> parent = ParentOf(snapshot);
    const std::string list = MemberOr<std::string>(snapshot, "manifest-list", "");
    if (parent || list.empty()) return parent;
    access_->Decoding(list, [&] {
      const std::string bytes = access_->Read(list);
      const AvroReader reader(bytes);
      if (const auto named = reader.header().find("parent-snapshot-id"); named != reader.header().end())
        parent = ParseInteger(named->second).value_or(kNoSnapshot);
    });
    return parent;
  }

  // The snapshots after a position, newest first.
  std::vector<const Json*> Since(const Json& position) const {
    const int64_t last = position.at("snapshot");
    const int64_t last_sequence = position.at("sequence");
    std::vector<const Json*> unread;
    const size_t count = Member(metadata_.json(), "snapshots").size();
    for (int64_t id = metadata_.Head() == nullptr ? kNoSnapshot : IdOf(*metadata_.Head()); id != last;) {
      const Json* const snapshot = metadata_.SnapshotWithId(id);
      if (snapshot == nullptr && id != kNoSnapshot) access_->ThrowGone(Expired(id) + " before it was read");
      if (snapshot == nullptr || unread.size() == count ||
          (last_sequence > 0 && SequenceOf(*snapshot) <= last_sequence)) {
        access_->ThrowGone(
            fmt::format("{} was rolled back or replaced, and no longer descends from the snapshot {}, which was read",
                        metadata_.location(), last));
      }
      unread.push_back(snapshot);
      const auto parent = TrueParentOf(*snapshot);
      if (!parent && SequenceOf(*snapshot) > last_sequence + 1)
        access_->ThrowGone(fmt::format("the snapshots of {} before {} have expired", metadata_.location(), id));
      id = parent.value_or(SequenceOf(*snapshot) > 0 ? last : kNoSnapshot);
    }
    return unread;
  }

  TableCommit Describe(const Json& snapshot, int64_t parent_id, const TableSnapshot& shape) const {
    TableCommit commit{fmt::format("the snapshot {}", IdOf(snapshot)), SequenceOf(snapshot)};
    commit.writer = WriterOf(snapshot);
    if (OperationOf(snapshot) == "append") {
      commit.added = PlanFiles(metadata_, &snapshot, shape, FileChoice::kAdded)({});
      return commit;
    }
    const Json* const parent = metadata_.SnapshotWithId(parent_id);
    const bool has_expired = parent == nullptr && parent_id != kNoSnapshot;
    if (has_expired && !RecordsItsRemovals(snapshot))
      access_->ThrowGone(fmt::format("{}, so what {} changed is unknown", Expired(parent_id), commit.name));
    std::multimap<std::pair<std::string, uint64_t>, DataFile> before;
    for (DataFile& file : has_expired ? PlanFiles(metadata_, &snapshot, shape, FileChoice::kEarlier)({})
                                      : PlanFiles(metadata_, parent, shape, FileChoice::kLive)({}))
      before.emplace(std::pair(file.path, file.deletes_id), std::move(file));
    for (DataFile& file : PlanFiles(metadata_, &snapshot, shape, FileChoice::kLive)({})) {
      const auto same = before.find({file.path, file.deletes_id});
      same == before.end() ? commit.added.push_back(std::move(file)) : void(before.erase(same));
    }
    for (auto& [identity, file] : before) commit.removed.push_back(std::move(file));
    return commit;
  }

  // Whether a snapshot's manifests list all the files that it removed, which they need not. They do if their counts
  // agree with the summary.
  bool RecordsItsRemovals(const Json& snapshot) const {
    const Json& summary = Member(snapshot, "summary");
    if (!summary.contains("total-data-files")) return false;
    int64_t unlisted = 0;
    for (const char* key : {"deleted-data-files", "removed-delete-files"})
      unlisted += ParseInteger(MemberOr<std::string>(summary, key, "0")).value_or(INT32_MAX);
    for (const ManifestFile& manifest : ReadManifestList(snapshot, *access_)) {
      if (manifest.snapshot_id == IdOf(snapshot)) unlisted -= manifest.deleted_files.value_or(0);
    }
    return unlisted == 0;
  }

  const Metadata metadata_;
  const std::shared_ptr<FileAccess> access_;
};

}  // namespace

std::unique_ptr<TableHistory> OpenHistory(Metadata metadata, std::shared_ptr<FileAccess> access) {
  return std::make_unique<IcebergHistory>(std::move(metadata), std::move(access));
}

}  // namespace lakefeed::iceberg
