#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/run/target_progress.h"

namespace lakefeed {

// Stops for runs that would repeat or lose rows, although each of their commits would be exact. All write nothing.

// For a pipeline without progress. Throws kConfig if another of the target's pipelines has loaded some of what this
// one would load, as after a change of `name`, and the source has no `start`.
void RequireNoPredecessor(const PipelineConfig& config, const Runtime& runtime);

// Throws kConfig if a `key` alone makes a pipeline upsert whose progress comes from appends.
void RequireSameMode(const PipelineConfig& config, const State& state);

// Says which of the target's rows the pipeline cannot show to be its own, if any.
std::optional<std::string> FindForeignRows(TargetProgress& progress);
// Throws kConfig, with these reasons, for a full refresh that would not bring back all rows.
[[noreturn]] void RefuseRefresh(const PipelineConfig& config, const std::vector<std::string>& losses);

}  // namespace lakefeed
