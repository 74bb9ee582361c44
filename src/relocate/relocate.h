#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "base/task_lines.h"
#include "storage/runtime.h"
#include "table/table_address.h"

namespace lakefeed::relocate {

// The progress of a relocation's copying, which another thread may read while it runs.
struct CopyMeter {
  std::atomic<int64_t> files_done = 0;
  std::atomic<int64_t> files = 0;
  std::atomic<int64_t> bytes_done = 0;
  std::atomic<int64_t> bytes = 0;
};

// Which table to relocate, where to, and how.
struct Request {
  TableAddress from;
  std::string to;  // the new root, as the user spells it
  StorageOptions to_storage;
  TableAddress register_as;            // the new table's catalog and name; ignored unless it has a catalog
  bool is_current_only = false;        // move only the current version, and no history
  bool is_data_only = false;           // move only the data files, and leave the Iceberg table's metadata where it is
  bool skips_missing_history = false;  // go on although files of old versions are missing
  bool is_dry_run = false;
  bool may_drop_entry = false;          // allow a catalog that cannot switch in place to drop and re-register the table
  int transfers = kRequestConcurrency;  // how many files are copied at once
  int64_t bytes_per_second = 0;         // 0 means no limit
  // In a dry run, this is called for each file that would be moved.
  std::function<void(const Location& from, const Location& to, int64_t bytes)> on_planned;
};

// What a relocation did, or in a dry run would do.
struct Report {
  std::string from;
  std::string to;
  int64_t version = -1;  // the version that was moved
  // `files` and `bytes` count everything that the move covers, including metadata.
  int64_t files = 0;
  int64_t bytes = 0;
  // The next five counts cover only the files that are copied unchanged, and not those that the format rewrites.
  int64_t files_copied = 0;
  int64_t bytes_copied = 0;
  int64_t files_skipped = 0;      // a correct copy was there already
  int64_t files_by_server = 0;    // copied inside the store
  int64_t files_checksummed = 0;  // checked by checksum, and not only by size
  int64_t files_missing = 0;      // files of old versions that are missing or damaged at the source
  int64_t rounds = 0;
  bool is_in_place = false;   // the table itself was changed, and no second table was made
  bool was_there = false;     // an earlier run had already switched the catalog
  bool has_moved_on = false;  // the source has commits that the destination lacks
};

// Moves a table, and never changes a file of the source. Whatever it throws, and wherever it is killed, the destination
// shows a whole version or none, and another call continues from there. It may clear the runtime's request to stop, so
// that it can release the source's writers.
Report Relocate(const Request& request, CopyMeter& meter, Runtime& runtime);

// The first of three steps that do Relocate's work in separate processes; RunCopies and CommitCopies follow. Claims the
// destination, and divides the files to copy into tasks.
TaskPlan PlanCopies(const Request& request, const TaskSizing& sizing, Runtime& runtime);
// Makes the copies of one task from PlanCopies, and returns the body of the task's result. A task may be run any number
// of times, even concurrently. Throws kSuperseded unless the move is under way.
std::string RunCopies(const Request& request, const Task& task, Runtime& runtime);
// Finishes the relocation from the results of the RunCopies tasks. Copies by itself whatever is new at the source since
// PlanCopies, or missing at the destination.
Report CommitCopies(const Request& request, Harvest harvest, CopyMeter& meter, Runtime& runtime);

}  // namespace lakefeed::relocate
