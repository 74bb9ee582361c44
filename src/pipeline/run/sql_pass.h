#pragma once

#include "pipeline/run/pass.h"

namespace lakefeed {

// Runs the pipeline's SQL over a batch, and then reads whatever splits the SQL left unread.
// Returns what was read of each input, or nothing if the inputs were revised and the pass must be run again. For SQL
// over all input, also sets `incremental`.
std::optional<std::vector<ReadResult>> RunSql(Inputs& inputs, TargetProgress& progress, const Output& output,
                                              SqlSession& session, std::shared_ptr<IncrementalBatch>& incremental,
                                              const Runtime& runtime);

// Says why the SQL cannot be run on parts of the new rows of `input` separately; empty if it can.
std::string ObstacleToSplitting(Inputs& inputs, size_t input, TargetProgress& progress, const Runtime& runtime);

}  // namespace lakefeed
