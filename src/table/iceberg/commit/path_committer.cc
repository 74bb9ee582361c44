// The scheme of Java's HadoopCatalog: a commit is the exclusive creation of metadata/v<N>.metadata.json.

#include <algorithm>
#include <map>

#include "base/log.h"
#include "base/text.h"
#include "table/iceberg/commit/committer.h"
#include "table/table.h"

namespace lakefeed::iceberg {
namespace {

constexpr std::string_view kFolder = "metadata/";
// Hadoop would check our hint against the checksum that it stored for its own, and refuse it.
constexpr std::string_view kHintChecksumKey = "metadata/.version-hint.text.crc";
constexpr std::string_view kEndings[] = {".metadata.json", ".gz.metadata.json", ".metadata.json.gz"};
// A clean-up that runs meanwhile can delete files that a listing showed.
constexpr int kLoadAttempts = 4;
constexpr int kDeletesMax = 2000;
// Java takes a freed name for the next version and loses its commit. So on a table that has other writers, a metadata
// file is kept for at least this long.
constexpr int64_t kGraceMs = kMinuteMs;

std::string KeyOf(int64_t version, bool gzip) {
  return fmt::format("{}v{}{}", kFolder, version, kEndings[gzip ? 1 : 0]);
}

bool HasOtherWriters(const Metadata& metadata) {
  return std::ranges::any_of(Member(metadata.json(), "snapshots"), [](const Json& snapshot) {
    return Member(Member(snapshot, "summary"), "engine-name") != "lakefeed";
  });
}

class PathCommitter final : public Committer {
 public:
  PathCommitter(const Location& path, FileAccess& access, const Runtime& runtime)
      : path_(path),
        is_file_(!TableFormatMarkedBy(fmt::format("{}{}", kFolder, path.Name())).empty()),
        access_(access),
        runtime_(runtime),
        store_(access.StoreAt(is_file_ ? path.Parent() : path)) {}

  void Refresh() override {
    if (is_file_) {
      if (!Adopt(std::string(path_.Name()), -1))
        throw Error(ErrorKind::kConfig, "{} does not exist; correct the path", path_.ToString());
      return;
    }
    if (version_ < 0) return Load();
    while (Adopt(KeyOf(version_ + 1, current_.wants_gzip()), version_ + 1)) {
    }
    if (!IsStillThere(object_) || !FollowsOn(version_ + 1) || store_->Stat(KeyOf(version_ + 1, !current_.wants_gzip())))
      Load();
  }

  std::string PlannedLocation() const override { return path_.ToString(); }

  void RequireWritable() const override {
    if (!current_.exists()) return;
    if (is_file_) throw Error(ErrorKind::kConfig, "cannot write to one metadata file; give the table's folder");
    if (version_ < 0) {
      throw Error(ErrorKind::kConfig,
                  "cannot write to {} by its path: its metadata files are named by a catalog, which would not see "
                  "the commits; give `table` and `catalog`",
                  path_.ToString());
    }
  }

  CommitReply Commit(const Metadata& base, const Json& updates) override {
    const int64_t version = std::max<int64_t>(version_, 0) + 1;
    const std::string key = KeyOf(version, base.wants_gzip());
    Metadata next = base.Updated(updates, FileOf(base, key), runtime_.clock->NowMs());
    const std::string bytes = next.Encode();
    const PutOutcome outcome = store_->PutIfAbsent(key, bytes);
    if (outcome == PutOutcome::kTaken) return CommitReply::kRejected;
    // A writer that was paused can take a name that a clean-up has freed, where no reader will look. Clean-ups go from
    // the oldest version up and stay behind the hint, so a missing predecessor or a hint at or after this version gives
    // that away.
    const auto created = outcome == PutOutcome::kCreated && version_ >= 0 ? store_->Stat(key) : std::nullopt;
    // It is read back in case a writer that does not commit conditionally has replaced it already.
    if (!created || store_->Get(key) != bytes || !IsStillThere(object_) || !FollowsOn(version)) {
      version_ = -1;
      return CommitReply::kUnknown;
    }
    current_ = std::move(next);
    version_ = version;
    object_ = *created;
    keys_[version] = key;
    return CommitReply::kLanded;
  }

  // Updates the version hint. Readers that do not look past it need it to be the newest, even after a slow put of it.
  void Announce() override {
    for (int tries = 0; version_ > announced_ && tries < kLoadAttempts; ++tries) {
      if (const int64_t hint = ReadHint(); hint != version_ && (hint < version_ || !IsSuperseded())) {
        if (store_->Stat(kHintChecksumKey)) store_->Delete(kHintChecksumKey);
        store_->Put(kVersionHintKey, std::to_string(version_));
        announced_ = version_;
        if (IsSuperseded()) Refresh();
      } else {
        announced_ = version_;
      }
    }
  }

  void RemoveOldMetadata() override {
    if (version_ < 0 || announced_ < version_ || !current_.deletes_old_metadata()) return;
    const int64_t first_kept = version_ - current_.earlier_files_max();
    const int64_t written_by_ms = HasOtherWriters(current_) ? runtime_.clock->NowMs() - kGraceMs : INT64_MAX;
    // Oldest first: a late writer relies on that order to notice that its version was freed.
    for (int deleted = 0; deleted < kDeletesMax && keys_.begin()->first < first_kept; ++deleted) {
      runtime_.ThrowIfStopped();
      const auto object = written_by_ms < INT64_MAX ? store_->Stat(keys_.begin()->second) : std::nullopt;
      if (object && object->modified_ms > written_by_ms) return;
      store_->Delete(keys_.begin()->second);
      keys_.erase(keys_.begin());
    }
  }

 private:
  static std::string FileOf(const Metadata& metadata, const std::string& key) {
    return fmt::format("{}/{}", metadata.location(), key);
  }

  int64_t ReadHint() const { return ParseInteger(Trim(store_->Get(kVersionHintKey).value_or(""))).value_or(-1); }
  bool FollowsOn(int64_t next_version) const { return ReadHint() < next_version; }
  bool IsStillThere(const ObjectInfo& object) const {
    const auto now = store_->Stat(object.key);
    return now && now->IsSameAs(object);
  }
  bool IsSuperseded() const {
    return store_->Stat(KeyOf(version_ + 1, current_.wants_gzip())) || !IsStillThere(object_);
  }

  bool Adopt(const std::string& key, int64_t version) {
    auto object = store_->Stat(key);
    const auto bytes = object ? store_->Get(key) : std::nullopt;
    if (!object || !bytes) return false;
    const Metadata read = DecodeMetadata(*bytes, store_->Describe(key), access_);
    // The log of earlier files spells them as the metadata spells its location.
    const bool is_moved = version >= 0 && FileOf(read, key) != read.file();
    current_ = is_moved ? Metadata(read.json(), FileOf(read, key)) : read;
    version_ = version;
    object_ = std::move(*object);
    if (version >= 0) keys_[version] = key;
    return true;
  }

  std::vector<ObjectInfo> List(std::string_view start_after) const {
    std::vector<ObjectInfo> files = ListSorted(*store_, {.folder = std::string(kFolder),
                                                         .start_after = fmt::format("{}{}", kFolder, start_after),
                                                         .on_folder = [](const std::string&) {},
                                                         .keys_only = true});
    std::erase_if(files, [](const ObjectInfo& file) { return TableFormatMarkedBy(file.key).empty(); });
    return files;
  }

  void Load() {
    for (int attempt = 0; attempt < kLoadAttempts; ++attempt) {
      const std::string hint(Trim(store_->Get(kVersionHintKey).value_or("")));
      std::vector<ObjectInfo> files = ParseInteger(hint) ? List("v") : std::vector<ObjectInfo>();
      if (files.empty()) files = List("");
      keys_.clear();
      announced_ = -1;
      if (files.empty()) {
        current_ = {};
        version_ = -1;
        return;
      }
      if (!std::ranges::all_of(files,
                               [](const ObjectInfo& file) { return NumberOfMetadataFile(file.key).has_value(); })) {
        if (Adopt(ChooseUnnumbered(files, hint), -1)) return;
        continue;
      }
      for (const ObjectInfo& file : files) keys_[NumberOfMetadataFile(file.key).value_or(0)] = file.key;
      if (const auto [version, key] = *keys_.rbegin(); Adopt(key, version)) return;
    }
    throw Error(ErrorKind::kUnavailable, "the metadata files of {} keep changing; try again later", path_.ToString());
  }

  // Chooses the current metadata file among files that a catalog named, such as 00003-<uuid>.metadata.json.
  std::string ChooseUnnumbered(const std::vector<ObjectInfo>& files, const std::string& hint) const {
    std::multimap<int64_t, std::string> by_number;
    for (const ObjectInfo& file : files) {
      const std::string_view name = BaseName(file.key);
      if (!hint.empty() && (name == hint || name.starts_with(hint + ".") || name.starts_with("v" + hint + ".")))
        return file.key;
      by_number.emplace(
          ParseInteger(name.substr(0, name.find('-'))).value_or(NumberOfMetadataFile(name).value_or(INT64_MAX)),
          file.key);
    }
    const auto& [number, key] = *by_number.rbegin();
    if (by_number.count(number) > 1 || (number == INT64_MAX && files.size() > 1)) {
      throw Error(ErrorKind::kConfig,
                  "cannot tell which metadata file of {} is the current one; give its catalog, or name one file, such "
                  "as {}",
                  path_.ToString(), store_->Describe(key));
    }
    WarnOnce(
        fmt::format("only its catalog knows the current metadata of {}; taking the file with the highest number, {}",
                    path_.ToString(), BaseName(key)));
    return key;
  }

  Location path_;
  bool is_file_;
  FileAccess& access_;
  const Runtime& runtime_;
  std::shared_ptr<ObjectStore> store_;
  int64_t version_ = -1;  // of current(); -1 if it has no number, or must be found by a listing
  ObjectInfo object_;
  std::map<int64_t, std::string> keys_;  // of the versions that are known to exist
  int64_t announced_ = -1;
};

}  // namespace

std::optional<int64_t> NumberOfMetadataFile(std::string_view key) {
  const std::string_view name = BaseName(key);
  const size_t dot = std::min(name.find('.'), name.size());
  if (!name.starts_with('v') || !std::ranges::contains(kEndings, name.substr(dot))) return std::nullopt;
  return ParseInteger(name.substr(1, dot - 1));
}

std::unique_ptr<Committer> OpenPathCommitter(const TableAddress& address, FileAccess& access, const Runtime& runtime) {
  return std::make_unique<PathCommitter>(address.path, access, runtime);
}

}  // namespace lakefeed::iceberg
