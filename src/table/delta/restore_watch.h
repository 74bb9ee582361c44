#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "table/delta/delta_log.h"

namespace lakefeed::delta {

// Notices a RESTORE that undoes a writer's last commit. A restore leaves `txn` actions alone, so the
// marker would go on claiming rows that are gone.
class RestoreWatch {
 public:
  // Watches for the commit after `base_version` that set `marker`.
  RestoreWatch(std::string app_id, int64_t marker, int64_t base_version)
      : app_id_(std::move(app_id)), marker_(marker), base_version_(base_version), read_through_(base_version) {}

  bool Watches(const std::string& app_id, int64_t marker) const { return app_id == app_id_ && marker == marker_; }

  // Reads the commits that it has not seen. Returns the version of the restore that stands in the way, if any.
  std::optional<int64_t> Check(const DeltaLog& log);
  // Takes the commit after the last one that it saw, or after a gap that was cleaned away.
  void Note(const DeltaLog& log, int64_t version, std::string_view text);

 private:
  std::string app_id_;
  int64_t marker_;
  int64_t base_version_;  // the newest version known to lack the commit
  int64_t read_through_;
  // The files that hold the commit's rows or, after rewrites, may; and all that ever did.
  std::set<std::string> carriers_;
  std::set<std::string> past_carriers_;
  std::map<int64_t, bool> undone_from_;  // by the version of each restore
};

}  // namespace lakefeed::delta
