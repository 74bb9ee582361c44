#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/task_lines.h"
#include "pipeline/run/quarantine.h"
#include "pipeline/supervisor.h"

// What the bodies of a pipeline's plans, tasks and results hold.
namespace lakefeed::tasks {

// What the tasks of a plan do.
enum class Step : uint8_t {
  kIdle,        // there are no tasks
  kSchemaScan,  // the tasks only look at the records, for their types
  kRehearse,    // the tasks write nothing, since the table can be created only once its columns are final
  kWrite,
  kWhole,  // one task runs the pipeline, commits and all
};

const char* NameOf(Step step);

// The body of a plan or of one of its tasks. A task's saved plan has only its part of the divided input.
struct Order {
  // Throws kConfig unless the body was made for this pipeline, by this release.
  static Order Decode(const std::string& body, const PipelineConfig& config);
  std::string Encode(const PipelineConfig& config) const;

  Step step = Step::kIdle;
  TaskSizing sizing;
  int outdated_plans = 0;   // how many earlier plans of this batch were outdated
  int64_t batches_max = 0;  // for kWhole; 0 is all
  Attempt attempt = {};
  std::optional<Attempt> previous = {};       // the target's marker when the plan was made
  uint64_t cursors = 0;                       // HashOfCursors of the state that the plan starts from
  std::string ticket = {};                    // from SharedAttempt::Share
  size_t divided = 0;                         // the input whose splits the tasks read
  std::vector<std::string> saved_plans = {};  // for each input
};

// The body of a task's result.
struct Result {
  static Result Decode(const std::string& body);
  std::string Encode() const;

  // If `is_outdated`, `asks_for_schema_scan` or `findings` is set, the task has left no files.
  bool is_outdated = false;  // a source cannot give the planned batch
  bool asks_for_schema_scan = false;
  std::vector<std::string> findings = {};

  // SharedAttempt::Rules, as the task saw them
  uint64_t rules = 0;
  std::vector<PendingFile> files = {};
  std::vector<SplitReport> reports = {};
  BadRecords::Part bad_records = {};
  Tally tally = {};  // only its rows and what was read, unless the step is kWhole
  bool has_news = false;
  bool has_backlog = false;  // for kWhole
};

}  // namespace lakefeed::tasks
