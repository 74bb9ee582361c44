#pragma once

#include "pipeline/run/pass.h"

namespace lakefeed {

// Runs the pipeline's SQL over a batch, in a database of its own, and reads to their ends the files that the SQL
// did not. Gives what was read of each input, or nothing if it has revised them.
std::optional<std::vector<ReadResult>> RunSql(Inputs& inputs, TargetProgress& progress, const Output& output,
                                              const Runtime& runtime);

// As SqlEngine's, for the new rows of one input.
std::string ObstacleToSplitting(Inputs& inputs, size_t input, TargetProgress& progress, const Runtime& runtime);

}  // namespace lakefeed
