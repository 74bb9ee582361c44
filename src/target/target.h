#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "progress/progress_store.h"
#include "target/table/foreign_rows.h"
#include "target/target_config.h"

namespace lakefeed {

// Takes a row that the target cannot, as JSON, and the reason. May throw, to stop the batch. Thread-safe.
using BadRowSink = std::function<void(std::string_view row, const std::string& reason)>;

// What an attempt needs beside its rows.
struct BatchTerms {
  Attempt attempt;
  bool replaces = false;  // all that the target holds
  DeletedKeys deleted_keys = {};
  ProgressStore* progress = nullptr;  // which holds those
  BadRowSink set_aside = [](std::string_view, const std::string&) {};
  // Tells a person what the batch has read. It is not called before Close.
  std::function<std::vector<std::string>()> name_inputs = nullptr;
};

struct AttemptResult {
  std::vector<PendingFile> files;
  DeletedKeys deleted_keys = {};  // for the next state
  int64_t rows_updated = 0;
  int64_t rows_deleted = 0;
  std::optional<int64_t> rows_gained = {};  // by the target, where that is not one for each row given
};

// What became of the files that a target keeps open across commits.
struct Rolled {
  std::vector<PendingFile> finished;
  int64_t next_due_ms = INT64_MAX;  // from now
};

// Writes one attempt's rows to files, and commits them.
class AttemptWriter {
 public:
  virtual ~AttemptWriter() = default;

  // The columns as the target will have them.
  virtual const Schema& schema() const = 0;
  // How much input should go into one RowBatch.
  virtual int64_t batch_bytes() const = 0;

  // Thread-safe. Each thread gives its own `worker`, a small number. `arrivals` are the rows' own, packed as
  // table/arrival.h has them; only an upsert needs them, and other modes may get null.
  virtual void Write(int worker, const RowBatch& rows, const Array& arrivals) = 0;
  // After the last row: does what needs them all. With no rows it only checks the settings.
  virtual void Finish() {}
  // Makes all rows durable, and gives the files that it has closed.
  virtual AttemptResult Close() = 0;
  // Removes what was written. Only for an attempt that never came to Commit.
  virtual void Discard() = 0;

  // Makes the files and this attempt's marker visible at once, if `previous` is still the marker.
  // With `accepts_history`, whatever became of earlier commits is accepted.
  virtual CommitOutcome Commit(const std::vector<PendingFile>& files, std::optional<Attempt> previous,
                               bool accepts_history, const CommitProperties& properties) = 0;
};

// One try at one task of an attempt.
struct TaskTry {
  int64_t task = 0;
  uint32_t tag = 0;
};

// An attempt whose files are written by tasks. Each process that takes part has one, with the same schema and terms.
class SharedAttempt : public AttemptWriter {
 public:
  // Equal where the files of one suit the other.
  virtual uint64_t Rules() const = 0;
  // For the process that plans. Gives what the others join by.
  virtual std::string Share(std::optional<Attempt> previous) = 0;
  // For a task, whose Discard then removes only its own files; or without one, for the process that commits.
  virtual void Join(const std::string& ticket, std::optional<Attempt> previous, std::optional<TaskTry> task) = 0;
  // Takes the tasks' files for its own. False if some are gone.
  [[nodiscard]] virtual bool Adopt(std::vector<PendingFile> files) = 0;
};

// Where one pipeline's rows and progress go. One thread at a time.
class Target {
 public:
  virtual ~Target() = default;

  // The other methods answer as of opening, or of the last Refresh or commit.
  virtual void Refresh() = 0;
  // Rises with every commit, whoever made it; -1 before the first.
  virtual int64_t version() const = 0;
  // The attempt that the pipeline's last commit names.
  virtual std::optional<Attempt> marker() const = 0;
  // As Table::FindUndoneCommit.
  virtual std::optional<std::string> FindUndoneCommit(int64_t base_version) = 0;
  // The columns that it has already; empty if it has none or does not mind.
  virtual Schema InputSchema() const = 0;
  // Its rows, under the names that they came with. Null if it does not exist.
  virtual std::shared_ptr<const TableSnapshot> Read() = 0;
  // Both as Table's.
  virtual CommitProperties LastProperties(const PropertiesTest& test, bool in_archive) = 0;
  virtual std::optional<std::string> Property(std::string_view key) const = 0;
  // From any writer, or from one attempt of this pipeline. Refreshes, and may take as long as listing its files.
  virtual bool HasRows(std::optional<Attempt> of) = 0;
  // Refreshes, and may read the footer and the deletes of every file.
  virtual RowCounts CountRows() { return {}; }
  // Empty if its catalog has yet to choose.
  virtual Location location() const = 0;
  // The pipeline's own folder, for progress and quarantine; null if that is not known until Create. A run calls
  // this with `may_write` before its first commit, which then records the place.
  virtual std::shared_ptr<ObjectStore> OpenProgress(bool may_write) = 0;
  // As Table::Recover. A run calls it before it reads the marker.
  virtual void Recover() = 0;
  // From now on, committed rows that can no longer be made visible are given up with a warning. Returns the number of
  // rows that an earlier run has failed to make visible.
  virtual int64_t AcceptLosses() { return 0; }
  // Between batches, finishes the open files whose time has come, or all.
  virtual Rolled Roll(bool /*all*/) { return {}; }
  // The committed rows that those hold; nothing if it never keeps a file open.
  virtual std::optional<int64_t> rows_in_open_files() const { return std::nullopt; }

  // If so, Create must come before any row is written, and fixes the types of the columns that it is given.
  virtual bool must_be_created() const = 0;
  virtual void Create(const Schema& schema) = 0;
  // An empty schema is for a commit without rows. Writes nothing until rows come. Throws kConfig if rows of this schema
  // cannot be written.
  virtual std::unique_ptr<AttemptWriter> Begin(const Schema& schema, const BatchTerms& terms) = 0;
  // The same for an append that tasks share, if it `takes_tasks`.
  virtual bool takes_tasks() const { return false; }
  virtual std::unique_ptr<SharedAttempt> BeginShared(const Schema& /*schema*/, const BatchTerms& /*terms*/) {
    return nullptr;
  }

  // Upkeep between batches, which may fail without harm: of its data after a commit of so many files, and of its
  // metadata.
  virtual void Maintain(int64_t files, int64_t previous_commit_ms) = 0;
  virtual void Checkpoint() = 0;
  // Removes this pipeline's files and uploads that have lost.
  virtual void RemoveAttempts(const FileFilter& has_lost) = 0;
};

std::unique_ptr<Target> OpenTarget(const TargetConfig& config, const std::string& pipeline, const Runtime& runtime);

// The pipelines that have a marker or a folder of progress in a target.
std::vector<std::string> ListPipelines(const TargetConfig& config, const Runtime& runtime);

}  // namespace lakefeed
