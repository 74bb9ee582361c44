#pragma once

#include <optional>
#include <set>
#include <string>
#include <thread>

#include "base/json_fwd.h"
#include "storage/runtime.h"
#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// Whose write an instant is.
struct Authorship {
  // Nothing for another engine's.
  static std::optional<Authorship> Of(const Json& commit);
  // Commit metadata that says so, and lists no files.
  Json NewCommit() const;

  std::string writer;
  int64_t marker = 0;
  std::optional<int64_t> follows;  // it can commit only while that is the writer's marker
};

// One of our instants between its request and its commit. While this lives, a heartbeat tells Hudi to leave it alone.
class PendingInstant {
 public:
  // Takes a time after all that have completed, and after `withdrawn`, which has left no trace there. Puts it on the
  // timeline as requested and inflight. `refresh` brings the timeline up to date.
  PendingInstant(Timeline& timeline, const Authorship& author, bool replaces, const std::string& withdrawn,
                 const std::function<void()>& refresh, const Runtime& runtime);
  // One that another process has begun.
  PendingInstant(Timeline& timeline, std::string time);

  const std::string& time() const { return time_; }
  // Lists a data file for whoever rolls the instant back. That must come before the file. Thread-safe.
  void Mark(const std::string& key, std::string_view number) const;
  void Unmark(std::string_view number) const;
  // Readers take every file with a completed instant's time, named in its commit or not. So this removes all but
  // these, and bars tasks that are still running from adding one.
  void Seal(const std::set<std::string>& kept) const;
  // A task asks once its file is prepared and marked. Thread-safe.
  bool IsSealed() const;
  void StopHeartbeat() { heartbeat_ = {}; }

 private:
  ObjectStore& store_;
  std::string time_;
  std::jthread heartbeat_;
};

std::string HeartbeatKey(const std::string& time);
std::string_view WriteAction(const TableConfig& config, bool replaces);
// Whether an instant of ours can have that action.
bool IsOurAction(const TableConfig& config, std::string_view action);

// After which Hudi takes a writer for dead.
inline constexpr int64_t kHeartbeatLifeMs = 2 * kMinuteMs;
// Whether the writer has a pending instant whose heartbeat has stopped.
bool HasDeadInstant(Timeline& timeline, const std::string& writer, int64_t now_ms);
// Whether an instant is still inflight, and no engine has begun to undo it.
bool IsIntact(Timeline& timeline, const std::string& time);
// Removes the markers and the heartbeat of one of ours.
void RemoveScaffolding(ObjectStore& store, const std::string& time);
// Removes one of ours that can no longer complete, with its files, which go first: once the timeline has moved on, a
// file without an instant counts as committed.
void RollBack(Timeline& timeline, const std::string& time);

}  // namespace lakefeed::hudi
