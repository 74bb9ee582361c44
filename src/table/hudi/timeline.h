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

  std::string time;
  std::string action;     // as its newest file has it
  std::string completed;  // the time; empty in the first layout
  // Of its files; empty where there is none.
  std::string requested_key;
  std::string inflight_key;
  std::string completed_key;
};

// A table's properties and active timeline, as of the last Refresh. One thread at a time.
class Timeline {
 public:
  explicit Timeline(ObjectStore& store) : store_(&store) {}

  void Refresh();
  // From now on, takes the other writes, active or archived, for pending.
  void ShowOnly(std::function<bool(const std::string& time)> is_shown);

  ObjectStore& store() const { return *store_; }
  bool has_table() const { return !config_.properties().empty(); }
  const TableConfig& config() const { return config_; }
  // The actions that write data files, by their times.
  const std::map<std::string, Instant>& writes() const { return writes_; }
  // Cleans, rollbacks, restores, savepoints and indexing, oldest first.
  const std::vector<Instant>& services() const { return services_; }
  const Instant* WriteAt(const std::string& time) const;
  std::set<std::string> CompletedTimes() const;
  // The times of the first completed write, savepoints apart, and of the last. Empty if there is none.
  const std::string& start() const { return start_; }
  const std::string& end() const { return end_; }

  // Whether readers take the files of this instant: it is completed, or is older than all that are left.
  bool IsVisible(const std::string& time) const;
  // Whether it is completed, here or in the archive.
  bool HasCompleted(const std::string& time);
  // Whether the table has the folder of a bucket index that is consistently hashed, or set for each partition. Looks
  // once.
  bool HasBucketFolder();
  // "rollback" or "restore" if one has undone the instant, or plans to; else empty.
  std::string UndoerOf(const std::string& time);

  // A file's metadata, or nothing if it has gone since the listing. Thread-safe. Throws kData if it is damaged.
  std::optional<Json> ReadDetails(const std::string& key) const;
  // The same without its lists of files, and remembered; "fileId" is that of one file. Null if it has gone.
  const Json& Summary(const std::string& key);

  // The present, or else just after every time on the timeline.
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

// The key of an instant's file. `state` is "requested" or "inflight".
std::string PendingKey(const TableConfig& config, const std::string& time, std::string_view action,
                       std::string_view state);
std::string CompletedKey(const TableConfig& config, const std::string& time, std::string_view action,
                         const std::string& completed);

// Between an instant's time and milliseconds since 1970 on the same clocks.
std::string FormatInstant(int64_t local_ms);
std::optional<int64_t> ParseInstant(std::string_view time);

}  // namespace lakefeed::hudi
