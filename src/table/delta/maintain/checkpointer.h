#pragma once

#include "storage/runtime.h"
#include "table/delta/delta_log.h"

namespace lakefeed::delta {

// Writes to `store` a classic checkpoint of the version that `log` has just loaded, and returns what `_last_checkpoint`
// should say of it. `keeps` decides whether each `add` and `remove` is included, and may change it.
Json WriteCheckpoint(const DeltaLog& log, ObjectStore& store,
                     const std::function<bool(const std::string& name, Json& action)>& keeps);

// Writes classic checkpoints as they fall due, and removes the log files that are past retention.
class Checkpointer {
 public:
  // The arguments must outlive the checkpointer.
  Checkpointer(DeltaLog& log, const Runtime& runtime) : log_(log), runtime_(runtime) {}

  // If enough commits have passed since the last checkpoint, reloads the log. If a checkpoint is then still due and the
  // newest commit is lakefeed's, writes one and deletes expired log files.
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
