#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "base/task_lines.h"
#include "storage/runtime.h"
#include "table/table_address.h"

namespace lakefeed::relocate {

// For another thread to watch.
struct CopyMeter {
  std::atomic<int64_t> files_done = 0;
  std::atomic<int64_t> files = 0;
  std::atomic<int64_t> bytes_done = 0;
  std::atomic<int64_t> bytes = 0;
};

struct Request {
  TableAddress from;
  std::string to;  // as the user spells it
  StorageOptions to_storage;
  TableAddress register_as;  // if it has a catalog
  bool is_current_only = false;
  bool is_data_only = false;
  bool skips_missing_history = false;
  bool is_dry_run = false;
  bool may_drop_entry = false;  // as MoveTerms has it
  int transfers = kRequestConcurrency;
  int64_t bytes_per_second = 0;  // 0 is no limit
  // In a dry run, gets each file of the plan.
  std::function<void(const Location& from, const Location& to, int64_t bytes)> on_planned;
};

struct Report {
  std::string from;
  std::string to;
  int64_t version = -1;  // that was moved
  // All that the move takes, metadata too.
  int64_t files = 0;
  int64_t bytes = 0;
  // Of those that are copied as they are.
  int64_t files_copied = 0;
  int64_t bytes_copied = 0;
  int64_t files_skipped = 0;  // were there already
  int64_t files_by_server = 0;
  int64_t files_checksummed = 0;
  int64_t files_missing = 0;  // of history
  int64_t rounds = 0;
  bool is_in_place = false;
  bool was_there = false;     // an earlier run had switched the catalog
  bool has_moved_on = false;  // the source has commits that the destination lacks
};

// Moves a table, and never changes a file of the source. Whatever it throws, and wherever it is killed, the destination
// shows a whole version or none, and another call goes on from there. It may clear the runtime's request to stop, in
// order to let the source's writers go on.
Report Relocate(const Request& request, CopyMeter& meter, Runtime& runtime);

// The same in three steps, each in a process of its own. Tasks may be tried any number of times, also at once.
TaskPlan PlanCopies(const Request& request, const TaskSizing& sizing, Runtime& runtime);
// Gives the body of the task's result. Throws kSuperseded unless the move is under way.
std::string RunCopies(const Request& request, const Task& task, Runtime& runtime);
// It copies by itself what is new at the source since the plan, or gone from the destination.
Report CommitCopies(const Request& request, Harvest harvest, CopyMeter& meter, Runtime& runtime);

}  // namespace lakefeed::relocate
