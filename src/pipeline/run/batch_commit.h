#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "pipeline/run/pass.h"
#include "pipeline/run/quarantine.h"

// The end of a batch, whether this process has read it or tasks have.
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

// Closes the files, and stages the cursors of inputs that were folded.
ClosedBatch CloseBatch(TargetProgress& progress, SourceSet& sources, Inputs& inputs, Attempt attempt, Written& written,
                       const Pass& pass);
// After it has landed: publishes the bad records, moves the sources on, and tells what a person should know.
void ConcludeBatch(TargetProgress& progress, SourceSet& sources, Inputs& inputs, const Written& written,
                   const Tally& tally, const Schema& schema_before, const Runtime& runtime);

std::vector<ColumnChange> CompareColumns(const Schema& before, const Schema& after);

// Work whose failure costs no row, and which a later batch or run does again. False if it failed.
bool Try(std::string_view what, const std::function<void()>& work);

// Each of these is such work.
bool RemoveGarbage(TargetProgress& progress);
void MaintainTarget(TargetProgress& progress, const Tally& committed, int64_t previous_commit_ms);
void CheckpointTarget(TargetProgress& progress);

}  // namespace lakefeed
