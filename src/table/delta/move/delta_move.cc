// No reader opens a log that lacks both its first commit and a checkpoint. So a new log is written from its newest file
// down, and shows the pinned version as soon as it shows any. A log that readers can already open grows commit by
// commit.

#include "table/delta/move/delta_move.h"

#include <algorithm>
#include <ranges>

#include "base/checksum.h"
#include "base/log.h"
#include "table/delta/maintain/checkpointer.h"
#include "table/delta/move/log_inventory.h"
#include "table/delta/move/log_rewriter.h"
#include "table/delta/protocol.h"

namespace lakefeed::delta {
namespace {

bool IsCommitFile(const ObjectInfo& file) { return file.key == CommitKey(VersionOf(file.key).value_or(-1)); }

const ObjectInfo* FindListed(const std::vector<ObjectInfo>& listing, const std::string& key) {
  const auto found = std::ranges::lower_bound(listing, key, {}, &ObjectInfo::key);
  return found != listing.end() && found->key == key ? &*found : nullptr;
}

// Whether a log has all the commits after one version, up to another.
bool HasCommits(const std::vector<ObjectInfo>& listing, int64_t after, int64_t last) {
  return std::ranges::all_of(std::views::iota(std::min(after, last) + 1, last + 1),
                             [&](int64_t version) { return FindListed(listing, CommitKey(version)) != nullptr; });
}

std::string NameOfCommit(int64_t version, std::string_view text) {
  return fmt::format("{}:{:016x}", version, Hash64(text));
}

class DeltaMove final : public TableMove {
 public:
  DeltaMove(const DeltaLog& newest, FileAccess& access, const MoveTerms& terms)
      : newest_(newest),
        access_(access),
        terms_(terms),
        from_(newest.store()),
        to_(terms.access->StoreAt(terms.to.path)),
        log_(from_),
        rewriter_(from_, access, terms) {
    terms.RefuseIcebergTerms("Delta");
    RequireReadable(newest.snapshot(), from_.root().ToString());
    if (newest.snapshot().Property("delta.universalFormat.enabledFormats"))
      Warn("the table's UniForm metadata is not moved; Spark writes it anew with its next commit at the new place");
  }

  std::string TableId() const override { return MemberOr<std::string>(newest_.snapshot().metadata, "id", ""); }
  std::string Version() const override { return std::to_string(newest_.snapshot().version); }

  void Pin() override {
    hint_ = from_.Get(kLastCheckpointKey);
    log_.Load(newest_.snapshot().version);
    listing_ = ListRetainedLog(log_);
    if (!HasCommits(listing_, NewestCheckpoint(listing_).version, version()))
      throw ObjectChanged(from_.Describe(kLogFolder), true);
    sidecars_ =
        terms_.is_current_only ? std::vector<ObjectInfo>() : ListSorted(from_, {.folder = std::string(kSidecarFolder)});
  }

  CommitNames ReadDestination() override {
    there_ = ListLog(*to_, 0, false);
    const auto commit = std::ranges::find_last_if(there_, IsCommitFile);
    tip_ = commit.empty() ? -1 : VersionOf(commit.front().key).value_or(-1);
    is_open_ = tip_ >= 0 && HasCommits(there_, NewestCheckpoint(there_).version, tip_);
    if (tip_ < 0) return {};
    tip_name_ = NameOfCommit(tip_, to_->Get(CommitKey(tip_)).value_or(""));
    return {tip_name_};
  }

  void TakeInventory(const NamedFileVisitor& visit) override {
    const LogInventory inventory(log_, access_, visit, [&](const std::string& name, Json& action) {
      Json moved = {{"path", action.at("path")}, {"deletionVector", Member(action, "deletionVector")}};
      if (!names_places_ && rewriter_.Move(name, moved)) names_places_ = true;
    });
    inventory.VisitLive();
    if (terms_.is_current_only) {
      // A destination that readers can already open shows each version on the way, so those need their files too.
      inventory.VisitCommits(NewestVersions(), Need::kOptional, false);
      return;
    }
    inventory.VisitHistory(listing_, prepared_ + 1);
    for (const auto* files : {&listing_, &sidecars_}) {
      for (const ObjectInfo& file : *files)
        visit({.path = from_.Describe(file.key), .need = Need::kOptional, .carriage = Carriage::kRewritten});
    }
  }

  CommitNames Prepare(const SizeFinder&) override {
    if (tip_ > version() || (FindListed(listing_, CommitKey(tip_)) != nullptr &&
                             NameOfCommit(tip_, TextOf(CommitKey(tip_))) != tip_name_)) {
      throw Error(ErrorKind::kData,
                  "version {} of {} is no longer the one that was moved to {}; move the table to another place", tip_,
                  from_.root().ToString(), to_->root().ToString());
    }
    MoveSidecars();
    const std::vector<int64_t> versions = NewestVersions();
    std::vector<std::string> names(versions.size());
    ParallelFor(names.size(), terms_.transfers,
                [&](size_t i) { names[i] = NameOfCommit(versions[i], TextOf(CommitKey(versions[i]))); });
    prepared_ = version();
    return CommitNames(std::from_range, names);
  }

  bool Publish() override {
    for (const int64_t commit : NewestVersions()) {
      if (!CreateObject(*to_, CommitKey(commit), TextOf(CommitKey(commit)))) return false;
    }
    terms_.is_current_only ? PublishPresent() : PublishHistory();
    if (is_open_ && !FollowsOn() && FindListed(listing_, CommitKey(tip_ + 1)) == nullptr &&
        to_->Stat(CommitKey(tip_ + 1))) {
      throw Error(ErrorKind::kData,
                  "another writer made version {} of {} while it was catching up, and later versions lack that commit; "
                  "write its rows again",
                  tip_ + 1, to_->root().ToString());
    }
    return true;
  }

 private:
  int64_t version() const { return log_.snapshot().version; }
  bool FollowsOn() const { return is_open_ && HasCommits(listing_, tip_, version()); }

  // The versions whose commits Publish writes first, in the order in which it writes them.
  std::vector<int64_t> NewestVersions() const {
    if (FollowsOn())
      return std::views::iota(std::min(tip_, version()) + 1, version() + 1) | std::ranges::to<std::vector>();
    return FindListed(listing_, CommitKey(version())) != nullptr ? std::vector{version()} : std::vector<int64_t>();
  }

  // The text of one of the log's JSON files, as the destination is to have it.
  std::string TextOf(const std::string& key) const {
    auto text = from_.Get(key);
    if (!text) throw ObjectChanged(from_.Describe(key), true);
    std::optional<std::string> rewritten;
    if (MayChange(key)) access_.Decoding(from_.Describe(key), [&] { rewritten = rewriter_.RewriteJson(key, *text); });
    return rewritten ? std::move(*rewritten) : std::move(*text);
  }

  // A checkpoint may name its sidecars by absolute paths, although no action names a file so.
  bool MayChange(std::string_view key) const {
    return names_places_ ||
           (!sidecars_.empty() && BaseName(key).contains(".checkpoint.") && !key.starts_with(kSidecarFolder));
  }

  // Copies or rewrites one file of the log, and returns its size at the destination.
  int64_t MoveLogFile(const ObjectInfo& file, const ObjectInfo* there) const {
    // The destination may have written a checkpoint of its own.
    if (there != nullptr && (there->size == file.size || MayChange(file.key) || !IsCommitFile(file)))
      return there->size;
    std::optional<std::string> bytes;
    if (!file.key.ends_with(".parquet")) {
      bytes = TextOf(file.key);
    } else if (MayChange(file.key)) {
      access_.Decoding(from_.Describe(file.key), [&] { bytes = rewriter_.RewriteParquet(file); });
    }
    bytes ? to_->Put(file.key, *bytes) : CopyObject(from_, file, *to_, file.key);
    return bytes ? std::ssize(*bytes) : file.size;
  }

  void MoveSidecars() {
    if (sidecars_.empty()) return;
    const std::vector<ObjectInfo> there = ListSorted(*to_, {.folder = std::string(kSidecarFolder)});
    std::vector<int64_t> sizes(sidecars_.size());
    ParallelFor(sizes.size(), Concurrency(),
                [&](size_t i) { sizes[i] = MoveLogFile(sidecars_[i], FindListed(there, sidecars_[i].key)); });
    for (size_t i = 0; i < sizes.size(); ++i) rewriter_.SetSidecarSize(BaseName(sidecars_[i].key), sizes[i]);
  }

  // A file that is rewritten is held in memory whole, so those go one at a time.
  int Concurrency() const { return to_->root().is_local() || names_places_ ? 1 : terms_.transfers; }

  void PublishHistory() {
    const int64_t gate = std::max<int64_t>(NewestCheckpoint(listing_).version, 0);
    const std::vector<int64_t> published = NewestVersions();
    // `gate` is the version of the newest checkpoint. The files go in four waves: the commits after it, its own commit,
    // the checkpoint, which lets readers open the log, and everything older.
    std::array<std::vector<const ObjectInfo*>, 4> waves;
    for (const ObjectInfo& file : listing_ | std::views::reverse) {
      const int64_t number = VersionOf(file.key).value_or(-1);
      const bool is_commit = IsCommitFile(file);
      if (is_commit && std::ranges::binary_search(published, number)) continue;
      const bool is_in_gate = number == gate && file.key.contains(".checkpoint.");
      waves.at(is_commit && number >= gate ? (number > gate ? 0 : 1) : (is_in_gate ? 2 : 3)).push_back(&file);
    }
    for (const auto& wave : waves) {
      ParallelFor(wave.size(), Concurrency(), [&](size_t i) {
        try {
          MoveLogFile(*wave[i], FindListed(there_, wave[i]->key));
        } catch (const ObjectChanged& change) {
          // The source is cleaning its log.
          if (&wave != &waves.back() || !change.vanished()) throw;
        }
      });
    }
    PublishHint();
  }

  void PublishHint() {
    Json hint = TryParseJson(hint_.value_or(""));
    if (!Member(hint, "version").is_number_integer() ||
        NewestCheckpoint(listing_, hint["version"]).version != hint["version"] ||
        ReadCheckpointHint(*to_).version >= hint["version"])
      return;
    if (!names_places_ && sidecars_.empty()) return to_->Put(kLastCheckpointKey, hint_.value_or(""));
    // The other members state sizes and paths that may have changed, and readers do without them.
    std::erase_if(hint.get_ref<Json::object_t&>(), [](const auto& member) {
      return member.first != "version" && member.first != "size" && member.first != "parts";
    });
    to_->Put(kLastCheckpointKey, DumpJson(hint));
  }

  void PublishPresent() {
    if (FollowsOn() || (version() == 0 && !NewestVersions().empty())) return;
    const Json hint = WriteCheckpoint(log_, *to_, [&](const std::string& name, Json& action) {
      if (name == "add") rewriter_.Move(name, action);
      return name == "add";
    });
    to_->Put(kLastCheckpointKey, DumpJson(hint));
  }

  const DeltaLog& newest_;
  FileAccess& access_;
  const MoveTerms& terms_;
  ObjectStore& from_;
  std::shared_ptr<ObjectStore> to_;
  DeltaLog log_;
  LogRewriter rewriter_;
  std::atomic<bool> names_places_ = false;  // some action has a path that does not hold at the destination
  int64_t prepared_ = -1;

  std::optional<std::string> hint_;
  std::vector<ObjectInfo> listing_;
  std::vector<ObjectInfo> sidecars_;

  std::vector<ObjectInfo> there_;
  int64_t tip_ = -1;
  std::string tip_name_;
  bool is_open_ = false;  // readers can open the destination's log at tip_, its newest version
};

}  // namespace

std::unique_ptr<TableMove> NewMove(const DeltaLog& log, FileAccess& access, const MoveTerms& terms) {
  return std::make_unique<DeltaMove>(log, access, terms);
}

}  // namespace lakefeed::delta
