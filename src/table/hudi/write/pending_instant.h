#pragma once

#include <optional>
#include <set>
#include <string>
#include <thread>

#include "base/json_fwd.h"
#include "storage/runtime.h"
#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// Says which lakefeed writer, and which of its attempts, an instant belongs to.
struct Authorship {
  // Reads the authorship from an instant's metadata; nothing if another engine wrote it.
  static std::optional<Authorship> Of(const Json& commit);
  // New commit metadata that states this authorship, and lists no files.
  Json NewCommit() const;

  std::string writer;
  int64_t marker = 0;
  std::optional<int64_t> follows;  // the instant can commit only while this is the writer's marker
};

// One of lakefeed's instants between its request and its commit. While this object lives, a heartbeat tells Hudi not to
// roll the instant back.
class PendingInstant {
 public:
  // Begins an instant, and puts it on the timeline as requested and inflight. Its time follows all completed instants,
  // and also `withdrawn`, an instant that was taken back and has left no trace on the timeline. `refresh` must bring
  // the timeline up to date. Throws kUnavailable if other writers keep getting ahead.
  PendingInstant(Timeline& timeline, const Authorship& author, bool replaces, const std::string& withdrawn,
                 const std::function<void()>& refresh, const Runtime& runtime);
  // Joins an instant that another process has begun.
  PendingInstant(Timeline& timeline, std::string time);

  const std::string& time() const { return time_; }
  // Writes the Hudi marker file that lists a data file for whoever rolls the instant back. Call it before the data file
  // appears. `number` tells the instant's marker files apart. Thread-safe.
  void Mark(const std::string& key, std::string_view number) const;
  // Deletes the marker file that Mark wrote under this number.
  void Unmark(std::string_view number) const;
  // Deletes all the instant's data files except `kept`, and bars tasks that are still running from adding one. That is
  // needed because readers take every file with a completed instant's time, whether or not its commit names it.
  void Seal(const std::set<std::string>& kept) const;
  // Whether any process has called Seal. A task must ask after its file is prepared and marked. Thread-safe.
  bool IsSealed() const;
  void StopHeartbeat() { heartbeat_ = {}; }

 private:
  ObjectStore& store_;
  std::string time_;
  std::jthread heartbeat_;
};

// The key of the file whose modification time shows that an instant's writer is alive.
std::string HeartbeatKey(const std::string& time);
// The action of lakefeed's instants in this table: "replacecommit", "deltacommit" or "commit".
std::string_view WriteAction(const TableConfig& config, bool replaces);
// Whether one of lakefeed's instants in this table can have that action.
bool IsOurAction(const TableConfig& config, std::string_view action);

// Hudi takes a writer for dead when its heartbeat is older than this.
inline constexpr int64_t kHeartbeatLifeMs = 2 * kMinuteMs;
// Whether the writer has a pending instant whose heartbeat has stopped.
bool HasDeadInstant(Timeline& timeline, const std::string& writer, int64_t now_ms);
// Whether an instant is still inflight, and no engine has begun to undo it.
bool IsIntact(Timeline& timeline, const std::string& time);
// Removes the marker files and the heartbeat of one of lakefeed's instants.
void RemoveScaffolding(ObjectStore& store, const std::string& time);
// Removes one of lakefeed's instants that can no longer complete. Its data files are deleted first, because once the
// timeline has moved on, a file without an instant counts as committed.
void RollBack(Timeline& timeline, const std::string& time);

}  // namespace lakefeed::hudi
