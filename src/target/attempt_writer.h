#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "progress/progress_store.h"
#include "table/append.h"

namespace lakefeed {

// Takes a row that the target cannot, as JSON, and the reason. May throw, to stop the batch. Thread-safe.
using BadRowSink = std::function<void(std::string_view row, const std::string& reason)>;

// What an attempt needs beside its rows.
struct BatchTerms {
  Attempt attempt;
  bool replaces = false;  // all that the target holds
  StateStores stores = {};
  ProgressStore* progress = nullptr;  // which holds those
  BadRowSink set_aside = [](std::string_view, const std::string&) {};
  // Tells a person what the batch has read. It is not called before Close.
  std::function<std::vector<std::string>()> name_inputs = nullptr;
};

struct AttemptResult {
  std::vector<PendingFile> files;
  StateStores stores = {};  // for the next state
  int64_t rows_updated = 0;
  int64_t rows_deleted = 0;
  std::optional<int64_t> rows_gained = {};  // by the target, where that is not one for each row given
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

}  // namespace lakefeed
