#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/run/target_progress.h"

namespace lakefeed {

// Checks that stop runs which would repeat or lose rows, although each of their commits would be exact. None of them
// writes anything.

// Checks a pipeline that has no progress yet. Throws kConfig if another of the target's pipelines has loaded some of
// what this one would load, as after a change of `name`, and the source has no `start`.
void RequireNoPredecessor(const PipelineConfig& config, const Runtime& runtime);

// Throws kConfig if a `key` alone makes a pipeline upsert whose progress comes from appends.
void RequireSameMode(const PipelineConfig& config, const State& state);

// Throws kConfig if the target's rows were made with another meaning of the SQL than the pipeline has now.
void RequireSameMeaning(const PipelineConfig& config, const State& state);

// Describes the target's rows that the pipeline cannot show to be its own, if there are any.
std::optional<std::string> FindForeignRows(TargetProgress& progress);
// Throws kConfig, with these reasons, for a full refresh that would not bring back all rows.
[[noreturn]] void RefuseRefresh(const PipelineConfig& config, const std::vector<std::string>& losses);

}  // namespace lakefeed
