#include "pipeline/run/pipeline.h"

#include <algorithm>
#include <mutex>

#include "base/allocator.h"
#include "base/log.h"
#include "pipeline/run/batch_commit.h"
#include "pipeline/run/open_source.h"
#include "pipeline/run/outages.h"
#include "pipeline/run/safeguards.h"
#include "storage/meanwhile.h"
#include "table/other_decision.h"

namespace lakefeed {
namespace {

constexpr int kCommitsBetweenGarbageRemovals = 16;
constexpr uint64_t kRedoPauseMs = 50;
// After a longer time, a batch first asks where the target is, rather than find out at its commit.
constexpr int64_t kFreshTargetMs = kSecondMs;
// Request threads come and go, and leave free pages in ever more of the allocator's arenas.
constexpr int64_t kHeapTrimIntervalMs = 5 * kSecondMs;
constexpr int kOutdatedBatchesMax = 20;
constexpr int kUnfinishedBatchesMax = 4;
// A writer that commits without a condition overwrites a commit soon or never, so an idle run waits this long to look.
constexpr int64_t kConfirmAfterMs = 5 * kSecondMs;

std::vector<std::string> NameInputs(const Inputs& inputs) {
  std::vector<std::string> names;
  for (const Input& input : inputs) {
    if (input.batch) names.append_range(input.batch->NameInputs());
  }
  return names;
}

// What outlasts an outage, or a move of the target.
struct Lasting {
  Monitor& monitor;
  Outages outages;
  Tally total = {};
  CommitsInDoubt commits = {};
  std::vector<std::pair<Attempt, CommitNotice>> in_doubt = {};
  bool has_open_files = false;
};

// The batches between two of those.
class Run {
 public:
  Run(const PipelineConfig& config, const RunOptions& options, Lasting& lasting, const Runtime& runtime)
      : config_(config),
        options_(options),
        runtime_(runtime),
        lasting_(lasting),
        monitor_(lasting.monitor),
        total_(lasting.total),
        progress_(config, runtime, &lasting.commits),
        sources_(progress_, options.once ? SourceMode::kDrain : SourceMode::kFollow, runtime, &monitor_),
        attempt_(progress_.NewAttempt()) {
    monitor_.OnOpened(progress_.state(), progress_.target().version());
    lasting_.outages.OnOpened();
    lasting_.has_open_files = false;
    Announce();
  }

  void Loop() {
    try {
      RemoveGarbage();
      // The last run may have died between its commit and the upkeep after it.
      if (progress_.state().attempt.batch > 0) CheckpointTarget(progress_);
      while (total_.batches < options_.batches_max.value_or(INT64_MAX) && Step()) runtime_.ThrowIfStopped();
      Confirm();
      if (total_.batches > 0) RemoveGarbage();
    } catch (const Stopped&) {
      Announce();
      if (is_committing_) {
        throw Error(ErrorKind::kUnavailable,
                    "stopped while storage was holding up batch {}; the next run finds out whether it was committed",
                    attempt_.batch);
      }
    } catch (const TargetMoved&) {
      throw;
    } catch (const Error& error) {
      // What follows can be slow to fail in its turn.
      lasting_.outages.Outlasts(error);
      lasting_.has_open_files = progress_.target().rows_in_open_files().value_or(0) > 0;
      if (error.kind() == ErrorKind::kSuperseded || error.kind() == ErrorKind::kBug) throw;
      // The old place may be gone already.
      progress_.ThrowIfMoved();
      // The winner of a race aborts the loser's uploads, and removes what only the loser's state still names.
      if (error.kind() != ErrorKind::kConfig) progress_.ThrowIfSuperseded();
      FinishFilesAfterFailure();
      throw;
    }
    try {
      Roll(true);
    } catch (const Stopped&) {
      throw Error(ErrorKind::kUnavailable,
                  "stopped while storage was holding up the open files; the next run finishes them");
    }
    DropIntent();
  }

 private:
  // Returns the time until the next file is due.
  int64_t Roll(bool all) {
    const auto [files, next_due_ms] = progress_.target().Roll(all);
    if (files.empty()) return next_due_ms;
    Tally tally{.output_files = std::ssize(files)};
    for (const PendingFile& file : files) tally.output_bytes += file.bytes;
    total_.Add(tally);
    monitor_.OnFilesFinished(tally);
    Info("finished {} ({})", CountOf(tally.output_files, "file"), FormatBytes(tally.output_bytes));
    CheckpointTarget(progress_);
    return next_due_ms;
  }

  // Committed rows should not wait for the failure to be mended. This also finds an upload that is gone.
  void FinishFilesAfterFailure() {
    try {
      Roll(true);
      lasting_.has_open_files = false;
    } catch (const Stopped&) {
      Warn("the open files are left for the next run to finish");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw;
      Warn("the open files are left for the next run to finish: {}", error.what());
    }
  }

  void Pause(int64_t milliseconds) {
    while (milliseconds > 0) {
      const int64_t step_ms = std::min(milliseconds, Roll(false));
      runtime_.Sleep(step_ms);
      milliseconds -= step_ms;
    }
  }

  // False when a drain is done.
  bool Step() {
    const int64_t looked_ms = SteadyMs();
    if (!options_.once && looked_ms - trimmed_ms_ > kHeapTrimIntervalMs) {
      TrimHeapAbove(0);
      trimmed_ms_ = looked_ms;
    }
    const bool commits_anyway = config_.commits_when_idle && (!options_.once || total_.batches == 0);
    auto inputs = sources_.Plan(config_.limits, commits_anyway);
    if (attempt_.batch == progress_.state().attempt.batch) {
      DropIntent();
      attempt_ = progress_.NewAttempt();
    }
    if (inputs) {
      if (looked_ms - std::exchange(loaded_ms_, looked_ms) > kFreshTargetMs) progress_.ThrowIfMoved();
      const bool goes_on = Load(*inputs, looked_ms);
      // A run that keeps up has time for page faults.
      KeepSparePages(options_.once || !sources_.backlog().empty());
      if (options_.once || !sources_.backlog().empty() || total_.batches == options_.batches_max)
        return goes_on || !options_.once;
    } else if (options_.once) {
      return false;
    } else {
      Confirm();
    }
    lasting_.outages.OnProgress();
    const int64_t pause_ms =
        std::max({config_.interval_ms - (SteadyMs() - looked_ms), sources_.pause_ms(), int64_t{1}});
    Pause(std::min(pause_ms, kConfirmAfterMs));
    if (sources_.holds_input()) Confirm();
    Pause(pause_ms - kConfirmAfterMs);
    return true;
  }

  // Reads the target back, and only then lets the sources release the input of the commits so far.
  void Confirm() {
    if (!std::exchange(unconfirmed_, false) && !sources_.holds_input()) return;
    progress_.RequireStillCommitted();
    sources_.Release();
  }

  // False if it was idle and had nothing to commit to.
  bool Load(Inputs& inputs, int64_t started_ms) {
    // With no source to give the SQL its columns, there is at most the last cursors to commit again.
    if (std::ranges::none_of(inputs, [](const Input& input) { return input.batch != nullptr; }))
      return CommitAgain(inputs, started_ms);
    if (progress_.target().must_be_created()) {
      const Pass pass = Rehearse(inputs, progress_, runtime_);
      if (!IsFinished(inputs)) return true;
      if (config_.script && !pass.has_news) {
        pass.Fold(inputs);
        sources_.Accept(inputs, false);
        return pass.files > 0;
      }
      if (!pass.schema.fields.empty()) progress_.CreateTarget(pass.schema);
    }
    Written written;
    while (!written.pass) {
      if (!IsFinished(inputs)) return true;
      written = Write(inputs);
      if (!written.pass) Discard(written);
    }
    Pass pass = std::move(*written.pass);
    if (!IsFinished(inputs)) {
      Discard(written);
      return true;
    }
    pass.Fold(inputs);
    if (sources_.replaces() && pass.rows == (written.writer ? written.bad_records->rows() : 0) &&
        progress_.target().version() >= 0)
      BeforeEmptying(written);
    if (sources_.replaces() && !pass.has_news && progress_.target().version() >= 0) {
      pass.has_news = true;
      if (!written.writer) written.writer = progress_.target().Begin({}, progress_.TermsFor(attempt_, true));
    }
    if (!pass.has_news) {
      // SQL can make rows of nothing, as count(*) does.
      if (pass.rows > 0) Discard(written);
      if (config_.commits_when_idle && progress_.target().version() >= 0) return CommitAgain(inputs, started_ms);
      sources_.Accept(inputs, false);  // stored with the next commit
    } else if (!written.writer) {
      throw Error(ErrorKind::kData,
                  "no record in {} has a value to take a column from, and a table cannot hold the type null{}; declare "
                  "`columns`, or mend the files",
                  SourceIdentity(config_.sources[0]),
                  written.bad_records->first().empty() ? "" : " (" + written.bad_records->first() + ")");
    } else {
      Commit(inputs, written, pass, started_ms);
    }
    monitor_.backlog_bytes = sources_.backlog().bytes;
    return pass.has_news || pass.files > 0;
  }

  // An export may have no rows, but one that has only bad records has failed.
  void BeforeEmptying(Written& written) {
    const std::string bad_record = written.bad_records->first();
    if (bad_record.empty()) return Warn("the input gives no rows, so {} is emptied", config_.target.Describe());
    Discard(written);
    throw Error(
        ErrorKind::kData,
        "the input gives no rows but bad records, such as {}; {} is left as it is, so mend the input and run again",
        bad_record, config_.target.Describe());
  }

  // A table is replaced only by files that are whole.
  bool IsFinished(const Inputs& inputs) {
    const auto is_finished = [](const Input& input) { return !input.batch || input.batch->is_finished(); };
    if (config_.target.mode != WriteMode::kOverwrite || std::ranges::all_of(inputs, is_finished)) return true;
    if (!options_.once || ++unfinished_batches_ < kUnfinishedBatchesMax) return false;
    throw Error(ErrorKind::kUnavailable,
                "the input keeps changing, so {} is not replaced; run again once it is written",
                config_.target.Describe());
  }

  bool CommitAgain(Inputs& inputs, int64_t started_ms) {
    if (progress_.target().version() < 0) return false;
    Written written{progress_.target().Begin({}, progress_.TermsFor(attempt_, false)), NewBadRecords([] {})};
    Commit(inputs, written, {}, started_ms);
    return true;
  }

  std::unique_ptr<BadRecords> NewBadRecords(std::function<void()> before_keeping) {
    return std::make_unique<BadRecords>(config_, progress_.store(), attempt_, std::move(before_keeping));
  }

  Written Write(Inputs& inputs) {
    monitor_.rows = total_.rows;
    monitor_.backlog_bytes = sources_.backlog().bytes;
    const auto start_intent = [this, once = std::make_shared<std::once_flag>()] {
      std::call_once(*once, [&] {
        if (intent_) return;
        intent_ = attempt_;
        storing_intent_ =
            Meanwhile(progress_.store().root(), [this, first = attempt_] { progress_.store().WriteIntent(first); });
      });
    };
    const auto store_intent = [this, start_intent] {
      start_intent();
      storing_intent_.get();
    };
    Written written{.bad_records = NewBadRecords(store_intent)};
    const auto begin = [&](const Schema& schema) {
      BatchTerms terms = progress_.TermsFor(attempt_, sources_.replaces());
      terms.set_aside = std::bind_front(&BadRecords::AddRow, written.bad_records.get());
      terms.name_inputs = [&inputs] { return NameInputs(inputs); };
      written.writer = progress_.target().Begin(schema, terms);
      progress_.store().root().is_local() ? store_intent() : start_intent();
      return written.writer->batch_bytes();
    };
    const auto write = [&](int worker, const RowBatch& rows, const Array& arrivals) {
      store_intent();
      written.writer->Write(worker, rows, arrivals);
      monitor_.rows += LengthOf(rows);
    };
    const auto set_aside = [&](const SourceConfig& source, const BadRecord& record) {
      written.bad_records->Add(source, record, written.writer || config_.script);
    };
    const auto count = [&](int64_t bytes) {
      monitor_.bytes += bytes;
      monitor_.backlog_bytes -= bytes;
    };
    try {
      written.pass = RunPass(inputs, progress_, {begin, write, set_aside, count}, runtime_);
      if (written.writer) store_intent();
      if (written.pass && written.pass->has_news && written.writer) written.writer->Finish();
    } catch (...) {
      Try("remove the files of the abandoned batch", [&] { Discard(written); });
      throw;
    }
    return written;
  }

  // Nothing can name the files of an attempt that never came to its commit.
  void Discard(Written& written) {
    written.bad_records.reset();
    if (written.writer) written.writer->Discard();
    DropIntent();
    attempt_ = progress_.NewAttempt();
  }

  void Commit(Inputs& inputs, Written& written, const Pass& pass, int64_t started_ms) {
    const int64_t previous_commit_ms = progress_.state().written_ms;
    const Schema schema_before = progress_.target().InputSchema();
    is_committing_ = true;
    auto [tally, next, files] = CloseBatch(progress_, sources_, inputs, attempt_, written, pass);
    // The commit removes the files that were there just now, which may be more than at the start of the batch.
    if (progress_.is_refreshing() && !config_.may_lose_rows && config_.target.mode != WriteMode::kOverwrite) {
      if (const auto foreign = FindForeignRows(progress_)) {
        Discard(written);
        RefuseRefresh(config_, {*foreign});
      }
    }
    CommitNotice& notice = lasting_.in_doubt.emplace_back(attempt_, CommitNotice()).second;
    notice = {.batch = attempt_.batch,
              .duration_ms = SteadyMs() - started_ms,
              .tally = tally,
              .bad_samples = written.bad_records->samples()};
    if (progress_.Commit(std::move(next), *written.writer, files) != CommitOutcome::kLanded) {
      lasting_.in_doubt.pop_back();
      return StandBack();
    }
    is_committing_ = false;
    unconfirmed_ = true;
    outdated_batches_ = 0;
    // With a backlog there is no rest, so the input of each batch goes once the next has been committed.
    if (sources_.holds_input()) {
      progress_.RequireStillCommitted();
      sources_.Release();
    }
    notice.column_changes = CompareColumns(schema_before, progress_.target().InputSchema());
    ConcludeBatch(progress_, sources_, inputs, written, tally, schema_before, runtime_);
    notice.duration_ms = SteadyMs() - started_ms;
    Announce();
    lasting_.outages.OnProgress();
    if (intent_ == attempt_ || attempt_.batch % kCommitsBetweenGarbageRemovals == 0) RemoveGarbage();
    ++attempt_.batch;
    MaintainTarget(progress_, tally, previous_commit_ms);
  }

  // Counts the commit that the state shows to have landed, be it long after it was offered.
  void Announce() {
    for (auto& [attempt, notice] : lasting_.in_doubt) {
      if (attempt != progress_.state().attempt) continue;
      notice.version = progress_.target().version();
      notice.backlog = sources_.backlog();
      total_.Add(notice.tally);
      if (options_.on_commit) options_.on_commit(notice);
      monitor_.OnCommit(std::move(notice));
    }
    std::erase_if(lasting_.in_doubt,
                  [&](const auto& each) { return each.first.batch <= progress_.state().attempt.batch; });
  }

  // After a commit that did not land. Its files stay until a committed state proves that it lost.
  void StandBack() {
    Try("note the files of the lost batch", [&] { progress_.store().WriteIntent(attempt_); });
    progress_.RequireStillCommitted();
    if (++outdated_batches_ == kOutdatedBatchesMax) {
      throw Error(ErrorKind::kUnavailable,
                  "cannot commit to {}: other writers keep changing or vacuuming it; try again later",
                  config_.target.Describe());
    }
    Info("{} was changed while batch {} was being written; writing it again", config_.target.Describe(),
         attempt_.batch);
    intent_.reset();
    is_committing_ = false;
    attempt_ = progress_.NewAttempt();
    // So that two writers of the same keys drift apart.
    runtime_.Sleep(static_cast<int64_t>(runtime_.random->Next() % (kRedoPauseMs * outdated_batches_)));
  }

  void RemoveGarbage() {
    if (progress_.state().attempt.batch == 0 || progress_.state().attempt == collected_) return;
    if (lakefeed::RemoveGarbage(progress_)) collected_ = progress_.state().attempt;
  }

  // Only when every file of this tag is committed or deleted.
  void DropIntent() {
    if (const auto intent = std::exchange(intent_, std::nullopt)) {
      storing_intent_.wait();
      Try("remove a note in the progress", [&] { progress_.store().RemoveIntent(*intent); });
    }
  }

  const PipelineConfig& config_;
  const RunOptions& options_;
  const Runtime& runtime_;
  Lasting& lasting_;
  Monitor& monitor_;
  Tally& total_;
  TargetProgress progress_;
  SourceSet sources_;

  Attempt attempt_;
  std::optional<Attempt> intent_;            // of the present tag
  std::shared_future<void> storing_intent_;  // no file may be written before this has ended
  Attempt collected_;
  bool is_committing_ = false;
  bool unconfirmed_ = false;  // nothing has shown yet that the last commit was not overwritten
  int64_t loaded_ms_ = SteadyMs();
  int64_t trimmed_ms_ = SteadyMs();
  int outdated_batches_ = 0;
  int unfinished_batches_ = 0;
};

}  // namespace

Tally RunPipeline(const PipelineConfig& config, const RunOptions& options, const Runtime& runtime) {
  Monitor unwatched(config, runtime);
  Monitor& monitor = options.monitor != nullptr ? *options.monitor : unwatched;
  Lasting lasting{.monitor = monitor, .outages = {!options.once, monitor, runtime}};
  bool must_wait = false;
  for (PipelineConfig rest = config;; rest.refreshes &= lasting.total.batches == 0) {
    try {
      if (std::exchange(must_wait, false)) lasting.outages.Wait();
      Run(rest, options, lasting, runtime).Loop();
      return lasting.total;
    } catch (const TargetMoved& move) {
      Info("{}; going on there", move.what());
    } catch (const OtherDecision& other) {
      const Attempt decided = Attempt::FromNumber(other.marker);
      if (!std::ranges::contains(lasting.commits.in_doubt, decided)) throw;
      Info("the commit of batch {} has landed late; going on from there", decided.batch);
    } catch (const Stopped&) {
      if (lasting.in_doubt.empty() && !lasting.has_open_files) return lasting.total;
      throw Error(ErrorKind::kUnavailable,
                  "stopped while storage was holding up a commit or the open files; the next run finishes the work");
    } catch (const Error& error) {
      must_wait = lasting.outages.Outlasts(error);
      if (!must_wait) throw;
    }
  }
}

}  // namespace lakefeed
