#pragma once

#include <future>
#include <optional>
#include <utility>

#include "pipeline/run/batch_commit.h"
#include "pipeline/run/run_state.h"

namespace lakefeed {

// Takes planned batches through their phases: it creates the target if need be, writes the rows, commits them with the
// sources' new cursors, and later confirms the commit. One thread at a time.
class BatchLoader {
 public:
  // All arguments must outlive it.
  BatchLoader(TargetProgress& progress, SourceSet& sources, RunState& run, const Runtime& runtime);

  // Makes sure that the next attempt is at a batch that is not committed yet. Planning may have committed one.
  void RenewAttempt();
  // Loads one batch, which was planned at `started_ms` on the steady clock. Returns false if it held nothing. If its
  // commit is outdated by another writer's, the sources stay where they were, and the batch is planned again.
  bool Load(Inputs& inputs, int64_t started_ms);
  // The time to leave before the next batch, which is not 0 only once after an outdated commit.
  int64_t TakeRetryPauseMs() { return std::exchange(retry_pause_ms_, 0); }
  // Reads the target back, and only then lets the sources release the input of the commits so far.
  void Confirm();

  // Counts and reports the commit that the state shows to have landed, be it long after it was offered.
  void Announce();
  // The batch whose commit was begun and has no outcome yet, if any.
  std::optional<int64_t> batch_in_commit() const {
    return is_committing_ ? std::optional(attempt_.batch) : std::nullopt;
  }
  // Removes old progress, and the files of attempts that have lost.
  void RemoveGarbage();
  // Removes the intent record of the present tag. Only for when every file of that tag is committed or deleted.
  void DropIntent();

 private:
  // Rehearses the batch to learn its columns, and creates the target with them. Gives Load's result if that ends the
  // batch.
  std::optional<bool> CreateTarget(Inputs& inputs);
  Written Write(Inputs& inputs);
  void Commit(Inputs& inputs, Written& written, const Pass& pass, int64_t started_ms);
  // Commits the cursors without rows. Returns false if there is no target to commit to.
  bool CommitAgain(Inputs& inputs, int64_t started_ms);
  // For an attempt that never came to its commit, so that nothing can name its files.
  void Discard(Written& written);
  // After a commit that did not land. Its files stay until a committed state proves that it lost.
  void StandBack();

  // A table is replaced only by files that are whole.
  bool IsFinished(const Inputs& inputs);
  // An export may have no rows, but one that has only bad records has failed.
  void BeforeEmptying(Written& written);
  std::unique_ptr<BadRecords> NewBadRecords(std::function<void()> before_keeping);

  const PipelineConfig& config_;
  TargetProgress& progress_;
  SourceSet& sources_;
  RunState& run_;
  const Runtime& runtime_;

  Attempt attempt_;
  std::optional<Attempt> intent_;            // the attempt that the present tag's intent record is named after
  std::shared_future<void> storing_intent_;  // no file may be written before this has ended
  Attempt collected_;                        // the commit after which garbage was last removed
  bool is_committing_ = false;
  bool unconfirmed_ = false;  // nothing has shown yet that the last commit was not overwritten
  int outdated_batches_ = 0;
  int unfinished_batches_ = 0;
  int64_t retry_pause_ms_ = 0;
};

}  // namespace lakefeed
