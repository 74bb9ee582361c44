#include "pipeline/run/target_progress.h"

#include <algorithm>

#include "pipeline/run/import_guard.h"
#include "pipeline/run/quarantine.h"
#include "storage/meanwhile.h"

namespace lakefeed {
namespace {

constexpr int kOutdatedPlansMax = 20;

}  // namespace

TargetProgress::TargetProgress(const PipelineConfig& config, const Runtime& runtime, CommitsInDoubt* commits)
    : config_(config),
      runtime_(runtime),
      target_(OpenTarget(config.target, config.name, runtime)),
      store_(target_->OpenProgress(false)),
      is_refreshing_(config.refreshes),
      commits_(commits != nullptr ? *commits : own_commits_) {
  RememberHome();
  // Checked before any recovery, since that would stop a run that has taken over.
  const std::optional<Attempt> last = commits_.last;
  if (last && !IsInDoubt(view().marker().value_or(Attempt()))) RequireMarker(*last);
}

bool TargetProgress::must_create_target() const {
  return target_->as_table() != nullptr && target_->as_table()->must_be_created();
}

std::optional<int64_t> TargetProgress::rows_in_open_files() const {
  const RollingFiles* const files = target_->as_files();
  return files == nullptr ? std::nullopt : std::optional(files->rows_in_open_files());
}

bool TargetProgress::IsInDoubt(Attempt attempt) const { return std::ranges::contains(commits_.in_doubt, attempt); }

void TargetProgress::Adopt(State state) {
  state_ = std::move(state);
  commits_.last = marker().value_or(Attempt());
  std::erase_if(commits_.in_doubt, [&](Attempt attempt) { return attempt.batch <= state_.attempt.batch; });
}

void TargetProgress::ThrowSuperseded() const {
  if (const Attempt stored = view().marker().value_or(Attempt()); IsInDoubt(stored)) {
    throw Error(ErrorKind::kUnavailable, "the commit of batch {} to {} has landed late; try again later", stored.batch,
                config_.target.Describe());
  }
  throw Error(ErrorKind::kSuperseded,
              "another run of the pipeline '{}' has committed to {}, so this one stops; no row was lost or repeated",
              config_.name, config_.target.Describe());
}

void TargetProgress::ClaimProgressFolder() { store_ = ProgressStore(target_->OpenProgress(true)); }

void TargetProgress::CreateTarget(const Schema& schema) {
  target_->as_table()->Create(schema);
  RememberHome();
  if (view().marker()) ThrowSuperseded();
  const auto holds_it = [&](const SourceConfig& source) {
    return !source.path.empty() && source.path.Resolved().Contains(view().location().Resolved());
  };
  if (config_.target.path.empty() && std::ranges::any_of(config_.sources, holds_it)) {
    throw Error(ErrorKind::kConfig,
                "the catalog has put the new table at {}, inside the source; run again, which leaves it out",
                view().location().ToString());
  }
  if (store_.has_place()) return;
  ClaimProgressFolder();
  LoadState();
}

void TargetProgress::LoadState() {
  if (!store_.has_place()) return;
  // Listed before the marker is read, so that a live run's newer states are not taken for a lost marker.
  const Attempt newest = store_.NewestAttempt();
  target_->Refresh();
  // With no marker, the first batch's state is only an attempt, unless the table has its files.
  const bool first_was_committed = !view().marker() && newest.batch == 1 && target_->HasRows(newest);
  const std::optional<Attempt> stored = view().marker();
  if (newest.batch > stored.value_or(Attempt()).batch + 1 || (first_was_committed && !stored)) {
    throw Error(ErrorKind::kData,
                "the pipeline '{}' had reached batch {}, but {} {}: its log was replaced, cut back or cleaned of the "
                "marker. `lakefeed reset` with --accept-target goes on from the stored progress, and with --rewind "
                "loads everything again; if the table is gone, delete {} too",
                config_.name, newest.batch, config_.target.Describe(),
                stored ? fmt::format("names batch {}", stored->batch) : "has no marker for it",
                store_.root().ToString());
  }
  try {
    Adopt(stored ? store_.Load(*stored) : store_.LoadStart().value_or(State()));
  } catch (const DamagedFile& damage) {
    ThrowDamaged(damage);
  }
  RequireStillCommittedAsRead();
}

void TargetProgress::ThrowDamaged(const DamagedFile& damage) const {
  // A run that is ahead of us removes the states that it has left behind.
  const std::optional<Attempt> before = view().marker();
  target_->Refresh();
  if (view().marker() != before) ThrowSuperseded();
  throw Error(ErrorKind::kData,
              "cannot tell what the pipeline '{}' has loaded: {}. Restore that object, or run `lakefeed reset` with "
              "--rewind (loads everything again) or --skip-existing (takes all present files as loaded)",
              config_.name, damage.what());
}

void TargetProgress::ThrowIfSuperseded() {
  try {
    target_->Refresh();
  } catch (const Error& error) {
    RethrowIfBug(error);
    return;
  }
  const Attempt stored = view().marker().value_or(Attempt());
  if (stored.batch > state_.attempt.batch && !IsInDoubt(stored)) ThrowSuperseded();
}

void TargetProgress::RememberHome() {
  if (home_.empty() && config_.target.has_catalog() && view().version() >= 0) home_ = view().location();
}

bool TargetProgress::HasMoved() const { return !home_.empty() && view().version() >= 0 && view().location() != home_; }

// `lakefeed relocate` has brought the progress along, but an engine that only sets the location has not.
void TargetProgress::Follow() {
  if (!HasMoved()) return;
  if (marker() && view().marker() == marker()) {
    const ProgressStore there(target_->OpenProgress(true));
    if (!there.HasWhole(state_.attempt)) {
      for (const ObjectInfo& object : store_.ListToCarry(state_.attempt))
        CopyObject(store_.attachments(), object, there.attachments(), object.key);
    }
  }
  throw TargetMoved(config_.target.Describe(), view().location());
}

void TargetProgress::ThrowIfMoved() {
  if (!config_.target.has_catalog()) return;
  try {
    target_->Refresh();
  } catch (const Error& error) {
    RethrowIfBug(error);
    return;
  }
  Follow();
}

void TargetProgress::RequireStillCommitted() {
  target_->Refresh();
  RequireStillCommittedAsRead();
}

void TargetProgress::RequireMarker(Attempt expected) const {
  const Attempt stored = view().marker().value_or(Attempt());
  if (view().version() < 0 && expected.batch > 0) {
    throw Error(ErrorKind::kData,
                "the table {} was dropped, renamed or deleted after batch {}; bring it back, or correct the target",
                config_.target.Describe(), expected.batch);
  }
  if (stored.batch < expected.batch) {
    throw Error(ErrorKind::kData,
                "the commit of batch {} is no longer in {}: another writer overwrote it, or the log was cut back. "
                "Spark does that on S3 unless it is set to commit conditionally. Stop that writer and run again, which "
                "loads the batch again",
                expected.batch, config_.target.Describe());
  }
  if (stored != expected) ThrowSuperseded();
}

void TargetProgress::RequireStillCommittedAsRead() {
  RequireMarker(marker().value_or(Attempt()));
  // Plain files that are published are their readers' to change.
  TargetTable* const table = target_->as_table();
  if (const auto undone = table == nullptr
                              ? std::nullopt
                              : table->table().markers().FindUndoneCommit(config_.name, state_.base_version)) {
    throw Error(ErrorKind::kData,
                "{} lacks rows that the pipeline '{}' had loaded: {}. Restore a version that has them, or run "
                "`lakefeed reset` with --accept-target (goes on without them) or --rewind (loads everything again)",
                config_.target.Describe(), config_.name, *undone);
  }
  Follow();
}

void TargetProgress::Open(SourceMode mode) {
  if (mode == SourceMode::kPreview) return LoadState();
  ClaimProgressFolder();
  target_->Recover();
  auto import_check = Meanwhile(config_.target.path, [this] { RequireNoImportUnderWay(store_); });
  LoadState();
  if (!marker()) import_check.get();
  PublishQuarantine(state_, store_, config_, runtime_);
}

// There may be no table yet to commit to, so the first position is stored under a fixed name.
void TargetProgress::StoreStart(const std::function<std::vector<SourceState>(Attempt)>& stage) {
  if (!store_.has_place()) {
    throw Error(ErrorKind::kConfig,
                "the `start` position must be stored before the catalog has a place for {}; set the target's "
                "`state_path` or `path`, or create the table first",
                config_.target.Describe());
  }
  const Attempt attempt = NewAttempt();
  State next = marker() ? state_.Successor(attempt) : State();
  next.sources = stage(attempt);
  if (marker()) {
    CommitAlone(std::move(next), false);
  } else if (!state_.sources.empty()) {
    store_.ReplaceStart(next);
    Adopt(std::move(next));
  } else if (store_.Save(next)) {
    Adopt(std::move(next));
  } else {
    throw Error(ErrorKind::kData,
                "{} holds a start position for another source or run; run again, or delete that folder if nothing was "
                "loaded yet",
                store_.root().ToString());
  }
}

Attempt TargetProgress::NewAttempt() const {
  return {state_.attempt.batch + 1, Attempt::FromNumber(static_cast<int64_t>(runtime_.random->Next() >> 1)).tag};
}

void TargetProgress::Save(State& next) {
  commits_.in_doubt.push_back(next.attempt);
  next.base_version = view().version();
  next.written_ms = runtime_.clock->NowMs();
  if (!store_.Save(next)) ThrowSuperseded();
}

CommitOutcome TargetProgress::Commit(State next, AttemptWriter& writer, const std::vector<PendingFile>& files) {
  target_->Refresh();
  if (view().marker() != marker()) return CommitOutcome::kLost;
  if (HasMoved()) return CommitOutcome::kOutdated;
  const CommitProperties properties =
      config_.shared_progress ? config_.shared_progress->PropertiesFor(*target_, next) : CommitProperties();
  Save(next);
  const CommitOutcome outcome = writer.Commit(files, marker(), false, properties);
  if (outcome == CommitOutcome::kLanded) Adopt(std::move(next));
  RememberHome();
  return outcome;
}

void TargetProgress::CommitAlone(State next, bool accepts_history) {
  const std::optional<Attempt> expected = view().marker();
  Save(next);
  for (int plans = 0; plans < kOutdatedPlansMax; ++plans) {
    Follow();
    const CommitOutcome outcome = target_->Begin({}, {next.attempt})->Commit({}, expected, accepts_history, {});
    if (outcome == CommitOutcome::kLost) ThrowSuperseded();
    if (outcome == CommitOutcome::kLanded) {
      Adopt(std::move(next));
      return;
    }
  }
  throw Error(ErrorKind::kUnavailable, "cannot commit to {}: other writers keep changing it; try again later",
              config_.target.Describe());
}

}  // namespace lakefeed
