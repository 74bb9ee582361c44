#include "table/hudi/hudi_append.h"

#include <bit>
#include <mutex>

#include "base/checksum.h"
#include "base/text.h"
#include "table/hudi/after_commit.h"
#include "table/hudi/file_slices.h"
#include "table/hudi/meta_columns.h"

namespace lakefeed::hudi {
namespace {

// The top bit keeps it from looking like the number of a bucket.
std::string WriterTag(const std::string& writer) { return fmt::format("{:08x}", Crc32(writer) | 0x8000'0000); }

std::string FileId(const MarkerChange& marker, int serial) {
  return FormatUuid(
             HexDecode(fmt::format("{}{:016x}{:08x}", WriterTag(marker.writer), marker.next, serial)).value_or("")) +
         "-0";
}

// Asks `may_show` once all bytes are with the store. If it says no, the upload is dropped.
class GuardedUpload final : public Upload {
 public:
  GuardedUpload(std::unique_ptr<Upload> upload, std::function<bool()> may_show)
      : upload_(std::move(upload)), may_show_(std::move(may_show)) {}

  void Append(std::string_view bytes) override { upload_->Append(bytes); }
  std::string Prepare() override { return upload_->Prepare(); }
  void Finish() override {
    Prepare();
    if (may_show_()) upload_->Finish();
  }
  int64_t buffered_bytes() const override { return upload_->buffered_bytes(); }

 private:
  std::unique_ptr<Upload> upload_;
  std::function<bool()> may_show_;
};

class HudiAppend final : public TableAppend {
 public:
  HudiAppend(AppendPlan plan, ObjectStore& store, std::function<Committer&(const std::string&)> committer_of,
             const Runtime& runtime)
      : plan_(std::move(plan)), store_(store), committer_of_(std::move(committer_of)), runtime_(runtime) {}

  const WriteLayout& layout() const override { return plan_.layout; }
  ObjectStore& store() const override { return store_; }
  std::string FolderOf(const std::vector<Scalar>& partition) const override { return plan_.FolderOf(partition); }

  NewFile StartFile(const std::string& folder, const std::string&, int serial, const MarkerChange& marker) override {
    // Each worker comes here in turn; all but the first would begin an instant after that one had failed to.
    if (failure_) std::rethrow_exception(failure_);
    try {
      if (!instant_) Begin({marker.writer, marker.next, committer_of_(marker.writer).marker()});
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    const std::string name = fmt::format("{}_{}-0-0_{}.parquet", FileId(marker, serial), serial, instant_->time());
    const std::string key = folder + name;
    const auto may_show = [this, folder, key, serial] {
      instant_->Mark(key, serial);
      MarkPartition(folder);
      if (!committer_->MayAddFile(instant_->time(), author_.follows)) is_undone_ = true;
      return !is_undone_;
    };
    return {key, std::make_unique<GuardedUpload>(store_.StartUpload(key), may_show),
            MetaColumns({instant_->time(), PartitionOf(key), name, serial}, plan_.keys ? &*plan_.keys : nullptr,
                        plan_.config.has_meta_values()),
            KeyFooter};
  }

  PendingFile Describe(std::string key, int64_t bytes, const std::vector<Scalar>&,
                       const ColumnStats& stats) const override {
    return {.key = std::move(key), .bytes = bytes, .rows = stats.values};
  }

  CommitOutcome Commit(const std::vector<PendingFile>& files, const MarkerChange& marker) override {
    if (!instant_) Begin({marker.writer, marker.next, marker.expected});
    if (author_.follows != marker.expected) return CommitOutcome::kLost;
    if (is_undone_) Abandon();
    const CommitOutcome outcome = is_undone_ ? CommitOutcome::kOutdated : Complete(files, marker);
    // Another engine's rollback takes the markers, and misses the files that came after it.
    if (outcome == CommitOutcome::kOutdated)
      ParallelFor(files.size(), kRequestConcurrency, [&](size_t i) { store_.Delete(files[i].key); });
    if (outcome == CommitOutcome::kLanded) MendAfterCommit(*committer_, plan_.options, completed_before_, runtime_);
    return outcome;
  }

  void Abandon() override {
    if (!instant_) return;
    instant_->StopHeartbeat();
    committer_->Refresh();
    RollBack(committer_->timeline(), instant_->time());
  }

 private:
  void Begin(Authorship author) {
    author_ = std::move(author);
    committer_ = &committer_of_(author_.writer);
    Timeline& timeline = committer_->timeline();
    if (!timeline.has_table() && !author_.follows) {
      std::ignore = CreateObject(store_, kConfigKey, FormatProperties(plan_.config.properties()));
      timeline.Refresh();
    }
    RequireSameTable(timeline);
    instant_ = std::make_unique<PendingInstant>(timeline, author_, [this] { committer_->Refresh(); }, runtime_);
    RequireSameTable(timeline);
  }

  void RequireSameTable(const Timeline& timeline) const {
    if (plan_.Suits(timeline.config())) return;
    throw Error(ErrorKind::kUnavailable, "another writer has just created, upgraded or deleted {}; run again",
                store_.root().ToString());
  }

  // Hudi finds partitions by this file. Dropping a partition takes it away, so every commit looks again.
  void MarkPartition(const std::string& folder) {
    {
      const std::scoped_lock lock(mutex_);
      if (!marked_folders_.insert(folder).second) return;
    }
    const std::string key = fmt::format("{}{}", folder, kPartitionMarkName);
    if (store_.Stat(key)) return;
    if (!folder.empty() && !plan_.config.escapes_partitions()) RequireNoNesting(folder);
    std::ignore = CreateObject(store_, key,
                               FormatProperties({{"commitTime", instant_->time()},
                                                 {"partitionDepth", std::to_string(std::ranges::count(folder, '/'))}}));
  }

  // Hudi looks no further down than the first partition that it finds.
  void RequireNoNesting(const std::string& folder) {
    std::string other;
    const auto note = [&](const std::string& place) {
      if (place != folder && (place.starts_with(folder) || folder.starts_with(place))) other = place;
    };
    for (size_t end = folder.find('/') + 1; end < folder.size(); end = folder.find('/', end) + 1) {
      if (store_.Stat(fmt::format("{}{}", folder.substr(0, end), kPartitionMarkName))) note(folder.substr(0, end));
    }
    store_.List({.folder = folder, .keys_only = true}, [&](const ObjectInfo& object) {
      if (BaseName(object.key).starts_with(kPartitionMarkName)) note(PartitionOf(object.key) + "/");
    });
    const std::scoped_lock lock(mutex_);
    std::ranges::for_each(marked_folders_, note);
    if (other.empty()) return;
    throw Error(ErrorKind::kData,
                "a row's partition is {} and the table has {}; this table leaves '/' in its partition values as it is, "
                "and Hudi does not see one partition inside another; mend the input",
                Excerpt(folder), Excerpt(other));
  }

  CommitOutcome Complete(const std::vector<PendingFile>& files, const MarkerChange& marker) {
    Json commit = author_.NewCommit();
    for (const auto& [key, note] : marker.notes) commit["extraMetadata"][key] = note;
    if (!plan_.schema.empty()) commit["extraMetadata"]["schema"] = DumpJson(plan_.schema.avro());
    for (const PendingFile& file : files) {
      const std::string_view name = BaseName(file.key);
      Json stat = {{"fileId", name.substr(0, name.find('_'))},
                   {"path", file.key},
                   {"prevCommit", "null"},
                   {"partitionPath", PartitionOf(file.key)},
                   {"numWrites", file.rows},
                   {"numInserts", file.rows},
                   {"totalWriteBytes", file.bytes},
                   {"fileSizeInBytes", file.bytes}};
      for (const char* count :
           {"numDeletes", "numUpdateWrites", "totalWriteErrors", "totalLogRecords", "totalUpdatedRecordsCompacted",
            "totalLogBlocks", "totalCorruptLogBlock", "totalRollbackBlocks"})
        stat[count] = 0;
      commit["partitionToWriteStats"][PartitionOf(file.key)].push_back(std::move(stat));
    }
    const CommitOutcome outcome =
        committer_->Commit({author_.marker, marker.accepts_history, instant_->time(), DumpJson(commit)},
                           author_.follows, plan_.options, plan_.property_changes, completed_before_);
    instant_->StopHeartbeat();
    return outcome;
  }

  AppendPlan plan_;
  ObjectStore& store_;
  std::function<Committer&(const std::string&)> committer_of_;
  const Runtime& runtime_;

  Authorship author_;
  Committer* committer_ = nullptr;
  std::unique_ptr<PendingInstant> instant_;
  std::exception_ptr failure_;
  std::atomic<bool> is_undone_ = false;  // and so a file was left out
  std::set<std::string> completed_before_;
  std::mutex mutex_;
  std::set<std::string> marked_folders_;
};

}  // namespace

std::unique_ptr<TableAppend> NewAppend(AppendPlan plan, ObjectStore& store,
                                       std::function<Committer&(const std::string&)> committer_of,
                                       const Runtime& runtime) {
  return std::make_unique<HudiAppend>(std::move(plan), store, std::move(committer_of), runtime);
}

std::optional<int64_t> MarkerInFileName(const std::string& writer, std::string_view name) {
  const auto bytes =
      name.starts_with(WriterTag(writer)) && FileName::Parse(name) ? ParseUuid(name.substr(0, 36)) : std::nullopt;
  if (!bytes) return std::nullopt;
  return std::byteswap(Load<int64_t>(bytes->data() + 4));
}

}  // namespace lakefeed::hudi
