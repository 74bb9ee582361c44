#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "pipeline/run/target_progress.h"

namespace lakefeed {

class Monitor;
class Waker;

// What one source gives to a batch.
struct Input {
  const SourceConfig* config = nullptr;
  std::unique_ptr<SourceBatch> batch = nullptr;  // null if its schema could not be resolved
  const SourceState* stored = nullptr;           // as last committed, if ever
};
// In the order of the sources.
using Inputs = std::vector<Input>;

// A pipeline's sources, which move together. One thread at a time.
class SourceSet {
 public:
  // Opens the progress, and opens each source where its state left it. In a preview, writes nothing. The arguments
  // must outlive it.
  SourceSet(TargetProgress& progress, SourceMode mode, const Runtime& runtime, Monitor* monitor = nullptr,
            Waker* waker = nullptr);

  // The next batch, which lasts until the next call. May first commit where a late source starts.
  // Nothing if no source has anything new, unless `even_if_idle`.
  std::optional<Inputs> Plan(const BatchLimits& limits, bool even_if_idle);
  // The same for a batch that another process has saved as plans. Nothing if a source can no longer give its part.
  std::optional<Inputs> Replan(const std::vector<std::string>& saved_plans);
  // Whether that batch is all the input, to take the place of the target's rows.
  bool replaces() const { return replaces_; }
  // Whether the stored state has a source that the pipeline no longer has.
  bool drops_cursors() const { return !dropped_.empty(); }
  // The state of all sources after a batch that was folded.
  std::vector<SourceState> Stage(Inputs& inputs, Attempt attempt);
  // Moves them past it, once it is committed or has proved to hold nothing.
  void Accept(Inputs& inputs, bool was_committed);
  // Both as a Source has them, for all.
  bool holds_input() const;
  void Release();

  Backlog backlog() const;
  Backlog MeasureBacklog();

 private:
  struct Slot {
    SourceConfig config;
    std::optional<SourceState> stored = {};
    std::unique_ptr<Source> source = nullptr;  // null until it could be opened
    std::string failure = {};                  // why it has no part in the batch in hand
    int64_t failures = 0;                      // over all runs
  };

  std::optional<Inputs> PlanNew(const BatchLimits& limits, bool even_if_idle);
  Inputs PlanAll();
  // Before the first batch of a run.
  void RequireSafeStart();
  void RequireNoLosses();
  void RequireSamePlace(const Slot& slot) const;
  // True if its position must be stored now.
  bool Open(Slot& slot);
  // The same for all that are not open, and stores those positions. Forgets the failures of the last batch.
  bool OpenClosed();
  void StoreStart();
  // Runs `work`, unless the slot has failed. Notes a SchemaFailure if the source may be skipped.
  void Resolving(Slot& slot, const std::function<void()>& work);
  void ReportBacklogs() const;
  Schema TargetColumns() const;
  std::unique_ptr<SourceBatch> PlanOne(Slot& slot, const BatchLimits& limits);
  SourceState Finish(const Slot& slot, std::optional<SourceState> staged) const;

  TargetProgress& progress_;
  const SourceMode mode_;
  const Runtime& runtime_;
  Monitor* const monitor_;
  Waker* const waker_;
  std::vector<Slot> slots_;
  std::vector<SourceState> staged_;
  std::vector<std::string> dropped_;  // the names of stored sources that the pipeline no longer has
  bool has_checked_start_ = false;
  bool has_checked_losses_ = false;
  bool has_planned_ = false;
  bool replaces_;
};

}  // namespace lakefeed
