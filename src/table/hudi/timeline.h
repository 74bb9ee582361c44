#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "table/hudi/table_config.h"

namespace lakefeed::hudi {

// One action on the active timeline. Times are yyyyMMddHHmmssSSS, and are ordered as text.
struct Instant {
  bool is_completed() const { return !completed_key.empty(); }
  bool replaces() const { return action == "replacecommit" || action == "clustering"; }

  std::string time;       // when the action was requested
  std::string action;     // as the name of its newest file has it
  std::string completed;  // the completion time; empty in the first timeline layout
  // The keys of the instant's files. Each is empty if that file does not exist.
  std::string requested_key;
  std::string inflight_key;
  std::string completed_key;
};

// A table's properties and active timeline, as of the last Refresh. One thread at a time.
class Timeline {
 public:
  // Reads nothing until Refresh. `store` is the table's root, and must outlive the timeline.
  explicit Timeline(ObjectStore& store) : store_(&store) {}

  // Reads hoodie.properties, and lists the active timeline.
  void Refresh();
  // From now on, treats every write that `is_shown` rejects as pending, whether it is active or archived.
  void ShowOnly(std::function<bool(const std::string& time)> is_shown);

  ObjectStore& store() const { return *store_; }
  bool has_table() const { return !config_.properties().empty(); }
  const TableConfig& config() const { return config_; }
  // The actions that write data files, pending or completed, by their times.
  const std::map<std::string, Instant>& writes() const { return writes_; }
  // Cleans, rollbacks, restores, savepoints and indexing, oldest first.
  const std::vector<Instant>& services() const { return services_; }
  // The active write with this time, or null.
  const Instant* WriteAt(const std::string& time) const;
  // The times of the completed writes on the active timeline.
  std::set<std::string> CompletedTimes() const;
  // The time of the first completed write, not counting one that only a savepoint keeps there. Empty if there is none.
  const std::string& start() const { return start_; }
  // The time of the last completed write. Empty if there is none.
  const std::string& end() const { return end_; }

  // Whether readers take the files of this instant: it is completed, or it is not on the active timeline and is older
  // than start().
  bool IsVisible(const std::string& time) const;
  // Whether the write with this time is completed, on the active timeline or in the archive.
  bool HasCompleted(const std::string& time);
  // Whether the table has the folder of a bucket index that is consistently hashed, or set for each partition. The
  // answer is remembered once the table has a commit.
  bool HasBucketFolder();
  // Returns "rollback" or "restore" if such an action has undone the instant, or plans to. Otherwise empty.
  std::string UndoerOf(const std::string& time);

  // The metadata in an instant's file; nothing if the file has gone since the listing. Thread-safe. Throws kData if the
  // file is damaged.
  std::optional<Json> ReadDetails(const std::string& key) const;
  // The metadata in an instant's file, without its lists of files, but with "fileId" set to the id of one file that it
  // wrote. JSON null if the file has gone. The result is cached, and is valid until the next Refresh. Throws kData if
  // the file is damaged.
  const Json& Summary(const std::string& key);

  // A time for a new instant: the present, or if that is not late enough, just after every time on the timeline.
  std::string NewTime(int64_t now_ms) const;

 private:
  void Add(const std::string& key, std::map<std::pair<std::string, std::string>, Instant>& services);

  void HideOthers();

  ObjectStore* store_;
  std::function<bool(const std::string&)> is_shown_;
  TableConfig config_;
  std::map<std::string, Instant> writes_;
  std::vector<Instant> services_;
  std::string start_;
  std::string end_;
  std::string latest_time_;
  std::map<std::string, std::shared_ptr<const Json>> summaries_;
  std::optional<bool> has_bucket_folder_;
  std::set<std::string> known_archived_;
};

// The key of a pending instant's file. `state` is "requested" or "inflight".
std::string PendingKey(const TableConfig& config, const std::string& time, std::string_view action,
                       std::string_view state);
// The key of an instant's completed file. The first timeline layout ignores the completion time `completed`.
std::string CompletedKey(const TableConfig& config, const std::string& time, std::string_view action,
                         const std::string& completed);

// Spells milliseconds since 1970, counted on the timeline's clocks, as an instant's time.
std::string FormatInstant(int64_t local_ms);
// The milliseconds since 1970, on the timeline's clocks, of an instant's time; nothing if it is malformed. A time
// without milliseconds counts as the last one of its second.
std::optional<int64_t> ParseInstant(std::string_view time);

}  // namespace lakefeed::hudi
