#pragma once

#include "pipeline/run/source_set.h"
#include "pipeline/tasks/bodies.h"

namespace lakefeed::tasks {

// Makes the plans of one pipeline.
class Planner {
 public:
  // `config` and `runtime` must outlive the planner.
  Planner(const PipelineConfig& config, const TaskSizing& sizing, int outdated_plans, const Runtime& runtime)
      : config_(config), runtime_(runtime), order_{.sizing = sizing, .outdated_plans = outdated_plans} {}

  // Opens the target and the sources, and plans the next batch.
  TaskPlan NextBatch() const;
  // Begins a new attempt at a batch that is already planned, and divides it into tasks. Falls back on Whole if the
  // batch cannot be divided.
  TaskPlan Divide(TargetProgress& progress, Inputs& inputs) const;
  // A plan in which one task runs the pipeline: until it is drained, or else for one batch. `reason` tells a person
  // why.
  TaskPlan Whole(const std::string& reason, bool drains) const;
  // A plan with no tasks.
  TaskPlan Idle() const { return NewPlan(order_); }

 private:
  TaskPlan NewPlan(const Order& order) const;

  const PipelineConfig& config_;
  const Runtime& runtime_;
  const Order order_;
};

// A hash of a state's cursors, by which a commit notices that they have changed since its plan.
uint64_t HashOfCursors(const State& state);

// The columns that a pass would write. Reads no row.
Schema OutputSchema(Inputs& inputs, TargetProgress& progress, const Runtime& runtime);

}  // namespace lakefeed::tasks
