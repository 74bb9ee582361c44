#pragma once

#include "pipeline/run/source_set.h"
#include "pipeline/tasks/bodies.h"

namespace lakefeed::tasks {

// Makes the plans of one pipeline.
class Planner {
 public:
  // `config` and `runtime` must outlive it.
  Planner(const PipelineConfig& config, const TaskSizing& sizing, int outdated_plans, const Runtime& runtime)
      : config_(config), runtime_(runtime), order_{.sizing = sizing, .outdated_plans = outdated_plans} {}

  TaskPlan NextBatch() const;
  // Begins a new attempt at a batch that is in hand.
  TaskPlan Divide(TargetProgress& progress, Inputs& inputs) const;
  // Has one task run the pipeline, until it is drained or for one batch.
  TaskPlan Whole(const std::string& reason, bool drains) const;
  TaskPlan Idle() const { return NewPlan(order_); }

 private:
  TaskPlan NewPlan(const Order& order) const;

  const PipelineConfig& config_;
  const Runtime& runtime_;
  const Order order_;
};

uint64_t HashOfCursors(const State& state);

// The columns that a pass would write. Reads no row.
Schema OutputSchema(Inputs& inputs, TargetProgress& progress, const Runtime& runtime);

}  // namespace lakefeed::tasks
