#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "storage/object_store.h"
#include "table/delta/log_files.h"

namespace lakefeed::delta {

// Starts the `appId` of our commits.
inline constexpr std::string_view kAppIdPrefix = "lakefeed:";
inline constexpr std::string_view kTombstoneAgeProperty = "delta.deletedFileRetentionDuration";
inline constexpr std::string_view kFeedFolder = "_change_data/";

// A table at one version, less its files: all that an appender keeps in memory.
struct Snapshot {
  int64_t version = -1;
  Json protocol;
  Json metadata;
  std::map<std::string, Json> transactions;  // by appId
  std::map<std::string, Json> domains;       // live ones, by name
  int64_t commit_timestamp = 0;              // the newest in-commit timestamp
  uint64_t commit_id = 0;                    // as CommitId; 0 if only a checkpoint is left of this version

  std::optional<int64_t> TransactionVersion(const std::string& app_id) const;
  std::optional<std::string> Property(std::string_view key) const;
  bool IsTrue(std::string_view key) const;
  // A property such as "interval 30 days". Throws kConfig.
  int64_t DurationMs(std::string_view key, int64_t fallback_ms) const;
};

// Tells a commit from another that a copy of the table has under the same version. A relocation does not change it.
uint64_t CommitId(std::string_view text);

// Whether an action's path is a URI or starts at the root, and not at the table.
bool IsAbsolute(std::string_view path);

// A version was asked for that the log no longer reaches back to.
struct VersionCleaned : Error {
  VersionCleaned(int64_t version, const Location& table)
      : Error(ErrorKind::kConfig, "version {} of {} was cleaned from its log; read a newer one", version,
              table.ToString()) {}
};

// Follows a table's log. One thread at a time.
class DeltaLog {
 public:
  explicit DeltaLog(ObjectStore& store) : store_(&store) {}

  ObjectStore& store() const { return *store_; }
  const Snapshot& snapshot() const { return snapshot_; }
  // The one that the last Load started from, or a later one of ours.
  const Checkpoint& checkpoint() const { return checkpoint_; }
  int64_t checkpoint_actions() const { return checkpoint_actions_; }
  // Counts the VACUUM commits seen, and the Loads, which may have passed over some.
  int64_t possible_vacuums() const { return possible_vacuums_; }

  // Reads the newest checkpoint and the commits after it, up to a version. Throws VersionCleaned.
  void Load(int64_t version_max = INT64_MAX);
  // Reads new commits. Loads afresh if the commit that it last read was cleaned away or overwritten.
  void Update();
  // Tries to make `text` the next commit, and updates the snapshot whatever comes of it. True if it is
  // surely in the log; otherwise the snapshot tells.
  bool TryCommit(std::string_view text);
  void AddCheckpoint(Checkpoint checkpoint, int64_t actions);

  // Visits the newest `add` or `remove` of each file. Call Load first.
  void VisitFileActions(const ActionVisitor& visit) const;
  // Runs `work`, and if that finds part of the log cleaned away, loads this version afresh and runs it again.
  void Patiently(const std::function<void()>& work);
  // Of an action's file, for FileAccess.
  std::string PathOf(const Json& action) const;
  // The key of the file that an action's path names, or its whole location if it lies outside the table.
  std::string KeyOfPath(std::string_view path) const;

 private:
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
