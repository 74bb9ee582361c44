#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compat/arroyo/job.h"
#include "pipeline/config/config.h"
#include "source/files/file_ledger.h"

namespace lakefeed::arroyo {

// Where one of the pipeline's sources goes on.
struct Position {
  std::string source;
  std::string taken_from;  // an operator's id; if empty, the source begins at its `start`
  FileUpdates files;
};

// Translates the positions of the job's sources into one Position for each of the pipeline's sources. Reads the
// half-read files up to where the job stopped. Throws kConfig if the sources cannot be paired, and kData if such a file
// is shorter than that.
std::vector<Position> FindPositions(const std::vector<JobSource>& sources, int64_t checkpoint_ms,
                                    const PipelineConfig& config, const Runtime& runtime, Findings& findings);

}  // namespace lakefeed::arroyo
