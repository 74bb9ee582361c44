#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "storage/object_store.h"
#include "table/delta/log_files.h"

namespace lakefeed::delta {

// The prefix of the `appId` in lakefeed's `txn` actions. The writer's name follows it.
inline constexpr std::string_view kAppIdPrefix = "lakefeed:";
inline constexpr std::string_view kTombstoneAgeProperty = "delta.deletedFileRetentionDuration";
inline constexpr std::string_view kFeedFolder = "_change_data/";

// A table at one version, without its files: all that an appender keeps in memory.
struct Snapshot {
  int64_t version = -1;  // -1 if there is no table
  Json protocol;
  Json metadata;
  std::map<std::string, Json> transactions;  // by appId
  std::map<std::string, Json> domains;       // live ones, by name
  int64_t commit_timestamp = 0;              // the newest in-commit timestamp
  uint64_t commit_id = 0;                    // the CommitId of this version; 0 if only a checkpoint is left of it

  // The version in the newest `txn` action with this `appId`; nothing if there is none.
  std::optional<int64_t> TransactionVersion(const std::string& app_id) const;
  // The value of a table property. The key's case is ignored.
  std::optional<std::string> Property(std::string_view key) const;
  // Whether a table property is "true", in any case.
  bool IsTrue(std::string_view key) const;
  // Reads a property such as "interval 30 days", or returns `fallback_ms` if it is unset. Throws kConfig if it is
  // malformed.
  int64_t DurationMs(std::string_view key, int64_t fallback_ms) const;
};

// A hash of a commit's text, which tells it from a different commit that a copy of the table has under the same
// version. A relocation does not change the hash.
uint64_t CommitId(std::string_view text);

// Whether an action's path is a URI or starts with '/', and so is not relative to the table.
bool IsAbsolute(std::string_view path);

// Thrown when a version is asked for that has been cleaned from the log.
struct VersionCleaned : Error {
  VersionCleaned(int64_t version, const Location& table)
      : Error(ErrorKind::kConfig, "version {} of {} was cleaned from its log; read a newer one", version,
              table.ToString()) {}
};

// Reads a table's log, keeps its Snapshot up to date, and adds commits to it. One thread at a time.
class DeltaLog {
 public:
  // Reads nothing yet. `store` is the table's root, and must outlive the log.
  explicit DeltaLog(ObjectStore& store) : store_(&store) {}

  ObjectStore& store() const { return *store_; }
  const Snapshot& snapshot() const { return snapshot_; }
  // The checkpoint that the last Load started from, or a later one that was passed to AddCheckpoint.
  const Checkpoint& checkpoint() const { return checkpoint_; }
  // How many actions the newest known checkpoint holds; 0 if unknown.
  int64_t checkpoint_actions() const { return checkpoint_actions_; }
  // A counter that rises whenever a vacuum may have run: at each VACUUM commit that is seen, and at each Load, which
  // may have skipped some.
  int64_t possible_vacuums() const { return possible_vacuums_; }

  // Reads the newest checkpoint and the commits after it, up to `version_max`. Throws VersionCleaned if the log no
  // longer reaches back that far, and kData if it is damaged. After a failure this object is unchanged.
  void Load(int64_t version_max = INT64_MAX);
  // Reads the commits that are new. Calls Load instead if the commit that was last read was cleaned away or
  // overwritten.
  void Update();
  // Tries to make `text` the next commit, and updates the snapshot whatever the outcome. True means that the commit is
  // surely in the log. After false it may still be, and the caller must look at the snapshot.
  bool TryCommit(std::string_view text);
  // Remembers a checkpoint that the caller has just written.
  void AddCheckpoint(Checkpoint checkpoint, int64_t actions);

  // Visits the newest `add` or `remove` of each file. Call Load first.
  void VisitFileActions(const ActionVisitor& visit) const;
  // Runs `work`. If it throws ObjectChanged, because part of the log was cleaned away, loads the same version afresh
  // and runs `work` once more.
  void Patiently(const std::function<void()>& work);
  // The full path of an action's file, for FileAccess.
  std::string PathOf(const Json& action) const;
  // The key of the file that an action's path names, or its whole location if it lies outside the table.
  std::string KeyOfPath(std::string_view path) const;

 private:
  // Returns what is wrong with the log, or nothing if it was loaded.
  std::optional<std::string> TryLoad(int64_t version_max, bool may_be_short);
  bool FollowsOn(int64_t version) const;
  void ApplyCommit(std::string_view text);
  void Apply(const std::string& name, Json& body);

  ObjectStore* store_;
  Snapshot snapshot_;
  Checkpoint checkpoint_;
  int64_t checkpoint_actions_ = 0;
  int64_t possible_vacuums_ = 0;
  std::optional<uint64_t> last_commit_hash_;
};

}  // namespace lakefeed::delta
