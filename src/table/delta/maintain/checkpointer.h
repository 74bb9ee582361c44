#pragma once

#include "storage/runtime.h"
#include "table/delta/delta_log.h"

namespace lakefeed::delta {

// Writes a classic checkpoint of the version that `log` has just loaded, and gives what `_last_checkpoint` would say of
// it. `keeps` may change each `add` and `remove`.
Json WriteCheckpoint(const DeltaLog& log, ObjectStore& store,
                     const std::function<bool(const std::string& name, Json& action)>& keeps);

// Writes classic checkpoints as they fall due, and removes the log files that are past retention.
class Checkpointer {
 public:
  Checkpointer(DeltaLog& log, const Runtime& runtime) : log_(log), runtime_(runtime) {}

  void CheckpointIfDue();

 private:
  bool IsDue() const;
  bool EndsInOurCommit() const;
  void AddCheckpoint();
  void CleanLog();

  DeltaLog& log_;
  const Runtime& runtime_;
  int64_t tried_version_ = -1;
  int64_t next_cleaning_ms_ = 0;
};

}  // namespace lakefeed::delta
