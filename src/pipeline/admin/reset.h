#pragma once

#include <string>
#include <vector>

#include "pipeline/config/config.h"

namespace lakefeed {

struct ResetRequest {
  bool rewind = false;         // forget all that was loaded
  bool skip_existing = false;  // take all that is present as loaded
  bool accept_path = false;
  bool accept_target = false;
  std::vector<std::string> sources;  // that the first three apply to; empty for all
  std::vector<std::string> drop;     // sources whose cursors go
};

struct ResetResult {
  std::vector<std::string> changes;
  std::vector<std::string> warnings;  // of rows that will repeat or be missing
};

// Works out the change to stored progress and, with `apply`, commits it. No row is added or removed, and
// a live run of the pipeline stops at its next commit.
ResetResult ResetPipeline(const PipelineConfig& config, const ResetRequest& request, bool apply,
                          const Runtime& runtime);

}  // namespace lakefeed
