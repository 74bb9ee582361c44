#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "pipeline/run/pass.h"
#include "pipeline/run/quarantine.h"

// The steps that end a batch, whether this process has read it or tasks have.
namespace lakefeed {

// One attempt's files and bad records, and what reading into them gave.
struct Written {
  std::unique_ptr<AttemptWriter> writer;  // null while there are no columns
  std::unique_ptr<BadRecords> bad_records;
  std::optional<Pass> pass;  // nothing if the batch must be read again
};

// A batch whose files are durable, with the state that would follow it.
struct ClosedBatch {
  Tally tally;
  State next;
  std::vector<PendingFile> files;
};

// Closes an attempt's files and bad records, and builds the next state from the sources' staged cursors. Pass::Fold
// must have been called on `inputs`.
ClosedBatch CloseBatch(TargetProgress& progress, SourceSet& sources, Inputs& inputs, Attempt attempt, Written& written,
                       const Pass& pass);
// Call once a batch's commit has landed. Publishes its bad records, moves the sources past it, and logs new columns,
// rescued values and bad records.
void ConcludeBatch(TargetProgress& progress, SourceSet& sources, Inputs& inputs, const Written& written,
                   const Tally& tally, const Schema& schema_before, const Runtime& runtime);

// The columns of `after` that are new or have another type. Empty if `before` has no columns.
std::vector<ColumnChange> CompareColumns(const Schema& before, const Schema& after);

// Runs work whose failure costs no row, and which a later batch or run does again. If the work throws an Error that is
// not a bug, logs a warning and returns false.
bool Try(std::string_view what, const std::function<void()>& work);

// Removes old progress and the files of attempts that have lost. A failure is only a warning, and returns false.
bool RemoveGarbage(TargetProgress& progress);
// Compacts, expires and checkpoints the target, as far as that is due after a commit. A failure is only a warning.
void MaintainTarget(TargetProgress& progress, const Tally& committed, int64_t previous_commit_ms);
// Writes a checkpoint or removes old metadata, as far as that is due. A failure is only a warning.
void CheckpointTarget(TargetProgress& progress);

}  // namespace lakefeed
