#pragma once

#include <functional>
#include <string>

#include "base/task_lines.h"
#include "pipeline/supervisor.h"

// A batch's three steps, each for a process of its own. The steps keep no state beside what they hand to each other and
// what a run would store. Tasks may be tried any number of times, also at once, and beside runs of the same pipeline.
namespace lakefeed::tasks {

// Divides the next batch. A plan with no tasks means that there is nothing to do.
TaskPlan Plan(const PipelineConfig& config, const TaskSizing& sizing, const Runtime& runtime);

// Runs one task, and returns the body of its result. Throws kSuperseded if its batch has been committed.
std::string Work(const PipelineConfig& config, const Task& task, const Runtime& runtime);

// Commits the results, unless they show that the batch must be read again. Then gives the next plan: of the same batch,
// or of the backlog. Throws kSuperseded if the pipeline has moved on since the plan.
TaskPlan Commit(const PipelineConfig& config, Harvest harvest, const std::function<void(const Tally&)>& on_commit,
                const Runtime& runtime);

}  // namespace lakefeed::tasks
