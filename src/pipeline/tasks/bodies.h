#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/task_lines.h"
#include "pipeline/run/quarantine.h"
#include "pipeline/supervisor.h"

// What the bodies of a pipeline's plans, tasks and results hold.
namespace lakefeed::tasks {

enum class Step : uint8_t {
  kIdle,
  kSchemaScan,  // the tasks only look at the records, for their types
  kRehearse,    // they write nothing, since the table can be created only once its columns are final
  kWrite,
  kWhole,  // one task runs the pipeline, commits and all
};

const char* NameOf(Step step);

// A plan's body, or with a part in place of the whole batch, a task's.
struct Order {
  // Throws kConfig unless it was made for this pipeline, by this release.
  static Order Decode(const std::string& body, const PipelineConfig& config);
  std::string Encode(const PipelineConfig& config) const;

  Step step = Step::kIdle;
  TaskSizing sizing;
  int outdated_plans = 0;   // of this batch, before this one
  int64_t batches_max = 0;  // for kWhole; 0 is all
  Attempt attempt = {};
  std::optional<Attempt> previous = {};       // the marker
  uint64_t cursors = 0;                       // a hash of the stored ones
  std::string ticket = {};                    // of the SharedAttempt
  size_t divided = 0;                         // the input whose splits the tasks read
  std::vector<std::string> saved_plans = {};  // for each input
};

struct Result {
  static Result Decode(const std::string& body);
  std::string Encode() const;

  // With any of these three, nothing was written.
  bool is_outdated = false;  // a source cannot give the planned batch
  bool asks_for_schema_scan = false;
  std::vector<std::string> findings = {};

  uint64_t rules = 0;
  std::vector<PendingFile> files = {};
  std::vector<SplitReport> reports = {};
  BadRecords::Part bad_records = {};
  Tally tally = {};  // only its rows and what was read, unless the step is kWhole
  bool has_news = false;
  bool has_backlog = false;  // for kWhole
};

}  // namespace lakefeed::tasks
