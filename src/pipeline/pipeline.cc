#include "pipeline/pipeline.h"

#include <mutex>

#include "base/log.h"
#include "base/text.h"
#include "pipeline/feed.h"
#include "pipeline/quarantine.h"
#include "pipeline/split_workers.h"

namespace lakefeed {
namespace {

constexpr int kCommitsBetweenTidying = 16;
constexpr int kOutdatedBatchesMax = 20;

// One attempt's files and bad records, and what reading into them gave.
struct Written {
  std::unique_ptr<AttemptWriter> writer;  // null while there are no columns
  std::unique_ptr<QuarantineWriter> quarantine;
  ReadResult read;
  std::string first_bad_record;
};

// Work whose failure costs no row, and which a later batch or run does again.
void Try(std::string_view what, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kBug) throw;
    Warn("could not {}, which is left for later: {}", what, error.what());
  }
}

class Run {
 public:
  Run(const PipelineConfig& config, const RunOptions& options, const Runtime& runtime)
      : config_(config),
        options_(options),
        runtime_(runtime),
        meter_(options.meter != nullptr ? *options.meter : own_meter_),
        feed_(config, runtime),
        source_(feed_.OpenSource(options.once ? SourceMode::kDrain : SourceMode::kFollow)),
        attempt_(feed_.NewAttempt()) {}

  Tally Loop() {
    try {
      Tidy();
      // The last run may have died between its commit and the upkeep after it.
      if (feed_.state().attempt.batch > 0) Tend();
      while (total_.batches < options_.batches_max.value_or(INT64_MAX) && Step()) runtime_.ThrowIfStopped();
      if (unconfirmed_) feed_.RequireStanding();
      if (total_.batches > 0) Tidy();
    } catch (const Stopped&) {
      if (is_committing_) {
        throw Error(ErrorKind::kUnavailable,
                    "stopped while storage was holding up batch {}; the next run finds out whether it was committed",
                    attempt_.batch);
      }
    } catch (const Error& error) {
      // The winner of a race aborts the loser's uploads.
      if (error.kind() == ErrorKind::kUnavailable) feed_.ThrowIfSuperseded();
      throw;
    }
    DropNote();
    return total_;
  }

 private:
  // False when a drain is done.
  bool Step() {
    const int64_t looked_ms = SteadyMs();
    if (const auto batch = source_->Plan(config_.limits, feed_.target().InputSchema())) {
      Load(*batch, looked_ms);
      if (options_.once || source_->backlog().files > 0 || total_.batches == options_.batches_max) return true;
    } else if (options_.once) {
      return false;
    } else if (std::exchange(unconfirmed_, false)) {
      feed_.RequireStanding();
    }
    runtime_.Sleep(std::max({config_.interval_ms - (SteadyMs() - looked_ms), source_->rest_ms(), int64_t{1}}));
    return true;
  }

  void Load(SourceBatch& batch, int64_t started_ms) {
    if (feed_.target().must_be_created()) {
      SettleSchema(batch, runtime_);
      if (!batch.schema().fields.empty()) feed_.CreateTarget(batch.schema());
    }
    Written written = Write(batch);
    while (!written.read.findings.empty()) {
      Discard(written);
      batch.Revise(written.read.findings);
      written = Write(batch);
    }
    batch.Fold(written.read.reports);
    const SplitReport& read = written.read.total;
    if (read.rows == 0 && read.bad_records == 0) {
      batch.Accept();  // stored with the next commit
    } else if (!written.writer) {
      throw Error(ErrorKind::kData,
                  "no record in {} has a value to take a column from, and a table cannot hold the type null{}; declare "
                  "`columns`, or mend the files",
                  config_.source.path.ToString(),
                  written.first_bad_record.empty() ? "" : " (" + written.first_bad_record + ")");
    } else {
      Commit(batch, written, started_ms);
    }
    meter_.backlog_bytes = source_->backlog().bytes;
  }

  Written Write(const SourceBatch& batch) {
    Written written{.quarantine = std::make_unique<QuarantineWriter>(feed_.progress(), attempt_, source_->name())};
    const bool has_columns = !batch.schema().fields.empty();
    if (has_columns) written.writer = feed_.target().Begin(batch.schema(), attempt_);
    if (has_columns && !note_) feed_.progress().WriteNote(note_.emplace(attempt_));
    meter_.rows = total_.rows;
    meter_.backlog_bytes = source_->backlog().bytes;
    std::once_flag first_bad_record;
    const auto sink_of = [&](int worker) {
      const auto write = [&, worker](const RowBatch& rows) {
        if (has_columns) written.writer->Write(worker, rows);
        meter_.rows += LengthOf(rows);
      };
      const auto set_aside = [&](const BadRecord& record) {
        std::call_once(first_bad_record,
                       [&] { written.first_bad_record = fmt::format("{}: {}", record.Place(), record.reason); });
        if (has_columns && config_.source.bad_data == BadData::kQuarantine) written.quarantine->Add(record);
      };
      const auto count = [&](int64_t bytes) {
        meter_.bytes += bytes;
        meter_.backlog_bytes -= bytes;
      };
      return ReadSink{write, has_columns ? written.writer->batch_bytes() : kMiB, set_aside, count};
    };
    try {
      written.read = ReadSplits(batch, sink_of, runtime_);
    } catch (...) {
      Try("remove the files of the abandoned batch", [&] { Discard(written); });
      throw;
    }
    return written;
  }

  // Nothing can name the files of an attempt that never came to its commit.
  void Discard(Written& written) {
    written.quarantine.reset();
    if (written.writer) written.writer->Discard();
    DropNote();
    attempt_ = feed_.NewAttempt();
  }

  void Commit(SourceBatch& batch, Written& written, int64_t started_ms) {
    const SplitReport& read = written.read.total;
    is_committing_ = true;
    const std::vector<PendingFile> files = written.writer->Close();
    State next = feed_.state().Successor(attempt_);
    next.sources = {batch.Stage(attempt_)};
    next.quarantine = written.quarantine->Close();
    next.rows += read.rows;
    next.bad_records += read.bad_records;
    next.rescued_rows += read.rescued_rows;
    const Schema schema_before = feed_.target().InputSchema();
    if (feed_.Commit(std::move(next), *written.writer, files) != CommitOutcome::kLanded) return StandBack();
    is_committing_ = false;
    unconfirmed_ = true;
    outdated_batches_ = 0;

    Tally tally{.batches = 1,
                .rows = read.rows,
                .input_files = batch.files(),
                .input_bytes = read.bytes,
                .output_files = std::ssize(files),
                .bad_records = read.bad_records,
                .rescued_rows = read.rescued_rows};
    for (const PendingFile& file : files) tally.output_bytes += file.bytes;
    total_.Add(tally);
    PublishQuarantine(feed_.state(), feed_.progress(), config_, runtime_);
    batch.Accept();
    Explain(written, schema_before);
    if (options_.on_commit)
      options_.on_commit(
          {attempt_.batch, feed_.target().version(), SteadyMs() - started_ms, tally, source_->backlog()});
    if (note_ == attempt_ || attempt_.batch % kCommitsBetweenTidying == 0) Tidy();
    ++attempt_.batch;
    Tend();
  }

  void Tend() {
    Try("write a checkpoint or clean old metadata", [&] { feed_.target().Tend(); });
  }

  // After a commit that did not land. Its files stay until a committed state proves that it lost.
  void StandBack() {
    Try("note the files of the lost batch", [&] { feed_.progress().WriteNote(attempt_); });
    feed_.RequireStanding();
    if (++outdated_batches_ == kOutdatedBatchesMax) {
      throw Error(ErrorKind::kUnavailable,
                  "cannot commit to {}: other writers keep changing or vacuuming it; try again later",
                  config_.target.Describe());
    }
    Info("{} was changed while batch {} was being written; writing it again", config_.target.Describe(),
         attempt_.batch);
    note_.reset();
    is_committing_ = false;
    attempt_ = feed_.NewAttempt();
  }

  void Explain(const Written& written, const Schema& before) {
    std::vector<std::string> added;
    for (const Field& field : written.writer->schema().fields) {
      const auto old = before.Named(field.key(), &field - written.writer->schema().fields.data());
      if (!old && field.origin)
        Info("the column '{}' is stored as '{}', since the target cannot hold that name", Excerpt(*field.origin),
             field.name);
      if (!old || before.fields[*old].type.CountLeaves() != field.type.CountLeaves())
        added.push_back(Excerpt(field.name));
    }
    if (!before.fields.empty() && feed_.target().InputSchema().CountLeaves() > before.CountLeaves())
      Info("new columns or fields: {}", Join(added, ", "));
    const SplitReport& read = written.read.total;
    if (read.rescued_rows > 0) {
      Warn("{} had values that do not fit their columns; those cells are null, and the values are in {}",
           CountOf(read.rescued_rows, "row"), kRescuedColumn);
    }
    if (read.bad_records > 0) {
      const bool kept = config_.source.bad_data == BadData::kQuarantine;
      Warn("{} {}; one is {}", CountOf(read.bad_records, "bad record"),
           kept ? "quarantined in " + QuarantineFolder(feed_.progress(), config_).ToString() : "dropped",
           written.first_bad_record);
    }
  }

  void Tidy() {
    if (feed_.state().attempt.batch == 0) return;
    Try("remove old progress and the files of failed attempts", [&] {
      feed_.progress().Tidy(feed_.state(), [&](const ProgressStore::AttemptFilter& has_lost) {
        feed_.target().RemoveAttempts(has_lost);
      });
    });
  }

  // Only when every file of this tag is committed or deleted.
  void DropNote() {
    if (const auto note = std::exchange(note_, std::nullopt))
      Try("remove a note in the progress", [&] { feed_.progress().RemoveNote(*note); });
  }

  const PipelineConfig& config_;
  const RunOptions& options_;
  const Runtime& runtime_;
  Meter own_meter_;
  Meter& meter_;
  Feed feed_;
  std::unique_ptr<Source> source_;

  Attempt attempt_;
  std::optional<Attempt> note_;  // written for the present tag
  bool is_committing_ = false;
  bool unconfirmed_ = false;  // nothing has shown yet that the last commit was not overwritten
  int outdated_batches_ = 0;
  Tally total_;
};

}  // namespace

void Tally::Add(const Tally& other) {
  for (const auto member : {&Tally::batches, &Tally::rows, &Tally::input_files, &Tally::input_bytes,
                            &Tally::output_files, &Tally::output_bytes, &Tally::bad_records, &Tally::rescued_rows}) {
    this->*member += other.*member;
  }
}

Tally RunPipeline(const PipelineConfig& config, const RunOptions& options, const Runtime& runtime) {
  try {
    return Run(config, options, runtime).Loop();
  } catch (const Stopped&) {
    return {};
  }
}

}  // namespace lakefeed
