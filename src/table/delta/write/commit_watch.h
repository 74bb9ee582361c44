#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "table/delta/delta_log.h"

namespace lakefeed::delta {

// Notices when a writer's commits are undone although its marker stays, so that the marker would claim rows that are
// gone. That happens in two ways: a RESTORE leaves `txn` actions alone, and a later commit hides that an earlier one
// was overwritten.
class CommitWatch {
 public:
  // Watches the commit after `base_version` that set `marker`.
  CommitWatch(std::string app_id, int64_t marker, int64_t base_version)
      : app_id_(std::move(app_id)), marker_(marker), base_version_(base_version), read_through_(base_version) {}

  bool Watches(int64_t marker) const { return marker == marker_; }

  // Describes what was undone, if anything. Reads the commits that the watch has not seen yet, and rereads the writer's
  // recent commits: all of them with `all_recent`, and otherwise only those that RecentCommits is about to drop.
  std::optional<std::string> Check(const DeltaLog& log, int64_t now_ms, bool all_recent);
  // Feeds the watch one commit. It must be the one after the last that was observed, or the first after a gap that was
  // cleaned from the log.
  void Observe(const DeltaLog& log, int64_t version, std::string_view text);

  // The writer's commits that are young enough that they could still be overwritten. The writer's next commit lists
  // them, as `lakefeed.recent` in commitInfo, so that a restarted run checks them too.
  Json RecentCommits(int64_t now_ms) const;

 private:
  struct Commit {
    int64_t version;
    int64_t marker;
    int64_t time_ms;
  };

  bool IsRecent(size_t index, int64_t now_ms) const;
  void ReadNewCommits(const DeltaLog& log);
  std::optional<int64_t> FindOverwritten(const DeltaLog& log, int64_t now_ms, bool all_recent) const;

  std::string app_id_;
  int64_t marker_;
  int64_t base_version_;  // the newest version known to lack the commit
  int64_t read_through_;
  std::vector<Commit> commits_;  // oldest first; the watched one is last
  // `carriers_` has the files that hold the commit's rows or, after rewrites, may hold them. `past_carriers_` has all
  // that ever did.
  std::set<std::string> carriers_;
  std::set<std::string> past_carriers_;
  std::map<int64_t, bool> undone_from_;  // for the version of each RESTORE, whether it left the commit undone
};

}  // namespace lakefeed::delta
