#include "pipeline/run/target_progress.h"

#include <algorithm>

#include "pipeline/run/import_guard.h"
#include "pipeline/run/quarantine.h"
#include "storage/meanwhile.h"

namespace lakefeed {
namespace {

constexpr int kOutdatedPlansMax = 20;

}  // namespace

Feed::Feed(const PipelineConfig& config, const Runtime& runtime, Trail* trail)
    : config_(config),
      runtime_(runtime),
      target_(OpenTarget(config.target, config.name, runtime)),
      progress_(target_->OpenProgress(false)),
      is_refreshing_(config.refreshes),
      trail_(trail != nullptr ? *trail : own_trail_) {
  NoteHome();
  // Before anything is recovered, which would stop a run that has taken over.
  const std::optional<Attempt> last = trail_.last;
  if (last && !IsInDoubt(target_->marker().value_or(Attempt()))) RequireMarker(*last);
}

bool Feed::IsInDoubt(Attempt attempt) const { return std::ranges::contains(trail_.in_doubt, attempt); }

void Feed::Adopt(State state) {
  state_ = std::move(state);
  trail_.last = marker().value_or(Attempt());
  std::erase_if(trail_.in_doubt, [&](Attempt attempt) { return attempt.batch <= state_.attempt.batch; });
}

void Feed::ThrowSuperseded() const {
  if (const Attempt stored = target_->marker().value_or(Attempt()); IsInDoubt(stored)) {
    throw Error(ErrorKind::kUnavailable, "the commit of batch {} to {} has landed late; try again later", stored.batch,
                config_.target.Describe());
  }
  throw Error(ErrorKind::kSuperseded,
              "another run of the pipeline '{}' has committed to {}, so this one stops; no row was lost or repeated",
              config_.name, config_.target.Describe());
}

void Feed::SettleProgress() { progress_ = ProgressStore(target_->OpenProgress(true)); }

void Feed::CreateTarget(const Schema& schema) {
  target_->Create(schema);
  NoteHome();
  if (target_->marker()) ThrowSuperseded();
  const auto holds_it = [&](const SourceConfig& source) {
    return !source.path.empty() && source.path.Resolved().Contains(target_->location().Resolved());
  };
  if (config_.target.path.empty() && std::ranges::any_of(config_.sources, holds_it)) {
    throw Error(ErrorKind::kConfig,
                "the catalog has put the new table at {}, inside the source; run again, which leaves it out",
                target_->location().ToString());
  }
  if (progress_.has_place()) return;
  SettleProgress();
  LoadState();
}

void Feed::LoadState() {
  if (!progress_.has_place()) return;
  // Listed before the marker is read, so that a live run's newer states are not taken for a lost marker.
  const Attempt newest = progress_.NewestAttempt();
  target_->Refresh();
  // With no marker, the first batch's state is only an attempt, unless the table has its files.
  const bool first_was_committed = !target_->marker() && newest.batch == 1 && target_->HasRows(newest);
  const std::optional<Attempt> stored = target_->marker();
  if (newest.batch > stored.value_or(Attempt()).batch + 1 || (first_was_committed && !stored)) {
    throw Error(ErrorKind::kData,
                "the pipeline '{}' had reached batch {}, but {} {}: its log was replaced, cut back or cleaned of the "
                "marker. `lakefeed reset` with --accept-target goes on from the stored progress, and with --rewind "
                "loads everything again; if the table is gone, delete {} too",
                config_.name, newest.batch, config_.target.Describe(),
                stored ? fmt::format("names batch {}", stored->batch) : "has no marker for it",
                progress_.root().ToString());
  }
  try {
    Adopt(stored ? progress_.Load(*stored) : progress_.LoadStart().value_or(State()));
  } catch (const DamagedFile& damage) {
    ThrowDamaged(damage);
  }
  RequireStandingAsRead();
}

void Feed::ThrowDamaged(const DamagedFile& damage) const {
  // A run that is ahead of us removes the states that it has left behind.
  const std::optional<Attempt> before = target_->marker();
  target_->Refresh();
  if (target_->marker() != before) ThrowSuperseded();
  throw Error(ErrorKind::kData,
              "cannot tell what the pipeline '{}' has loaded: {}. Restore that object, or run `lakefeed reset` with "
              "--rewind (loads everything again) or --skip-existing (takes all present files as loaded)",
              config_.name, damage.what());
}

void Feed::ThrowIfSuperseded() {
  try {
    target_->Refresh();
  } catch (const Error&) {
    return;
  }
  const Attempt stored = target_->marker().value_or(Attempt());
  if (stored.batch > state_.attempt.batch && !IsInDoubt(stored)) ThrowSuperseded();
}

void Feed::NoteHome() {
  if (home_.empty() && config_.target.has_catalog() && target_->version() >= 0) home_ = target_->location();
}

bool Feed::HasMoved() const { return !home_.empty() && target_->version() >= 0 && target_->location() != home_; }

// `lakefeed relocate` has brought the progress along, but an engine that only sets the location has not.
void Feed::Follow() {
  if (!HasMoved()) return;
  if (marker() && target_->marker() == marker()) {
    const ProgressStore there(target_->OpenProgress(true));
    if (!there.HasWhole(state_.attempt)) {
      for (const ObjectInfo& object : progress_.ListToCarry(state_.attempt))
        CopyObject(progress_.attachments(), object, there.attachments(), object.key);
    }
  }
  throw TargetMoved(config_.target.Describe(), target_->location());
}

void Feed::ThrowIfMoved() {
  if (!config_.target.has_catalog()) return;
  try {
    target_->Refresh();
  } catch (const Error&) {
    return;
  }
  Follow();
}

void Feed::RequireStanding() {
  target_->Refresh();
  RequireStandingAsRead();
}

void Feed::RequireMarker(Attempt expected) const {
  const Attempt stored = target_->marker().value_or(Attempt());
  if (target_->version() < 0 && expected.batch > 0) {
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

void Feed::RequireStandingAsRead() {
  RequireMarker(marker().value_or(Attempt()));
  if (const auto undone = target_->FindUndoneCommit(state_.base_version)) {
    throw Error(ErrorKind::kData,
                "{} lacks rows that the pipeline '{}' had loaded: {}. Restore a version that has them, or run "
                "`lakefeed reset` with --accept-target (goes on without them) or --rewind (loads everything again)",
                config_.target.Describe(), config_.name, *undone);
  }
  Follow();
}

void Feed::Open(SourceMode mode) {
  if (mode == SourceMode::kPreview) return LoadState();
  SettleProgress();
  target_->Recover();
  auto import_check = Meanwhile(config_.target.path, [this] { RequireNoImportUnderWay(progress_); });
  LoadState();
  if (!marker()) import_check.get();
  PublishQuarantine(state_, progress_, config_, runtime_);
}

// There may be no table yet to commit to, so the first position is stored under a fixed name.
void Feed::StoreStart(const std::function<std::vector<SourceState>(Attempt)>& stage) {
  if (!progress_.has_place()) {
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
    progress_.ReplaceStart(next);
    Adopt(std::move(next));
  } else if (progress_.Save(next)) {
    Adopt(std::move(next));
  } else {
    throw Error(ErrorKind::kData,
                "{} holds a start position for another source or run; run again, or delete that folder if nothing was "
                "loaded yet",
                progress_.root().ToString());
  }
}

Attempt Feed::NewAttempt() const {
  return {state_.attempt.batch + 1, Attempt::FromNumber(static_cast<int64_t>(runtime_.random->Next() >> 1)).tag};
}

void Feed::Save(State& next) {
  trail_.in_doubt.push_back(next.attempt);
  next.base_version = target_->version();
  next.written_ms = runtime_.clock->NowMs();
  if (!progress_.Save(next)) ThrowSuperseded();
}

CommitOutcome Feed::Commit(State next, AttemptWriter& writer, const std::vector<PendingFile>& files) {
  target_->Refresh();
  if (target_->marker() != marker()) return CommitOutcome::kLost;
  if (HasMoved()) return CommitOutcome::kOutdated;
  const CommitNotes notes = config_.shared_progress ? config_.shared_progress->NotesFor(*target_, next) : CommitNotes();
  Save(next);
  const CommitOutcome outcome = writer.Commit(files, marker(), false, notes);
  if (outcome == CommitOutcome::kLanded) Adopt(std::move(next));
  NoteHome();
  return outcome;
}

void Feed::CommitAlone(State next, bool accepts_history) {
  const std::optional<Attempt> expected = target_->marker();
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
