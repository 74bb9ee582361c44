#pragma once

#include <memory>
#include <optional>

#include "pipeline/config/config.h"
#include "progress/progress_store.h"

namespace lakefeed {

// The catalog now has the target at another place. A new TargetProgress goes on there.
struct TargetMoved : Error {
  TargetMoved(const std::string& target, const Location& place)
      : Error(ErrorKind::kUnavailable, "{} has moved to {}", target, place.ToString()) {}
};

// What one process knows of its own commits, from one TargetProgress to the next.
struct CommitsInDoubt {
  std::optional<Attempt> last;    // that the target was seen to name; batch 0 for none
  std::vector<Attempt> in_doubt;  // offered since, and any of them may yet land
};

// A pipeline's target and stored progress, kept in step. One thread at a time.
class TargetProgress {
 public:
  // Reads the target, and writes nothing. The arguments must outlive it. With `commits`, which it keeps up to date,
  // throws as RequireStillCommitted unless the target is where those have led.
  TargetProgress(const PipelineConfig& config, const Runtime& runtime, CommitsInDoubt* commits = nullptr);

  const PipelineConfig& config() const { return config_; }
  Target& target() const { return *target_; }
  const TargetView& view() const { return target_->view(); }
  // Whether CreateTarget must come before any row is written.
  bool must_create_target() const;
  // The rows that are committed and not yet visible; nothing if the target never keeps a file open.
  std::optional<int64_t> rows_in_open_files() const;
  ProgressStore& store() { return store_; }
  // As of the last commit; batch 0 before the first.
  const State& state() const { return state_; }

  // Until the commit that `--full-refresh` asks for.
  bool is_refreshing() const { return is_refreshing_; }

  // Loads the state that the target's marker names. Throws kData, with the way out, unless it can be trusted.
  void LoadState();
  // The same for a run, which first finishes what the last one left undone. In a preview, writes nothing.
  void Open(SourceMode mode);
  // For progress that a source cannot read.
  [[noreturn]] void ThrowDamaged(const DamagedFile& damage) const;
  // Stores the sources' first positions, which `stage` gives, before any batch has them.
  void StoreStart(const std::function<std::vector<SourceState>(Attempt)>& stage);

  // Settles where progress is kept, which may write there. Needed before a commit; Open does it for a run.
  void ClaimProgressFolder();
  // For a target that must be created. Throws kSuperseded if another run has done more than that.
  void CreateTarget(const Schema& schema);

  // Reads the target again. Throws kSuperseded or kData unless our last commit is still its last, and stands;
  // then TargetMoved.
  void RequireStillCommitted();

  // For after a failure, which a rival may have caused by cleaning up. Says nothing if the target cannot be read.
  void ThrowIfSuperseded();

  // Throws TargetMoved if it has. Says nothing if the target cannot be read.
  void ThrowIfMoved();

  // The next attempt, with a new tag.
  Attempt NewAttempt() const;
  BatchTerms TermsFor(Attempt attempt, bool replaces) { return {attempt, replaces, state_.stores, &store_}; }
  void EndRefresh() { is_refreshing_ = false; }
  // Stores `next`, and then commits it with the files.
  CommitOutcome Commit(State next, AttemptWriter& writer, const std::vector<PendingFile>& files);
  // Commits a state that has no rows, over the target's present marker. Throws kSuperseded if that changes.
  void CommitAlone(State next, bool accepts_history);

 private:
  void RequireStillCommittedAsRead();
  void RequireMarker(Attempt expected) const;
  [[noreturn]] void ThrowSuperseded() const;
  bool IsInDoubt(Attempt attempt) const;
  void Adopt(State state);
  std::optional<Attempt> marker() const {
    return state_.attempt.batch > 0 ? std::optional(state_.attempt) : std::nullopt;
  }
  void Save(State& next);
  // All as of the last refresh.
  void RememberHome();
  bool HasMoved() const;
  void Follow();

  const PipelineConfig& config_;
  const Runtime& runtime_;
  std::unique_ptr<Target> target_;
  ProgressStore store_;
  Location home_;  // where the target was when it was first seen
  State state_;
  bool is_refreshing_;
  CommitsInDoubt own_commits_;
  CommitsInDoubt& commits_;
};

}  // namespace lakefeed
