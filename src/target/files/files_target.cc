#include "target/files/files_target.h"

#include <algorithm>

#include "base/hidden.h"
#include "base/text.h"
#include "target/files/committer.h"
#include "target/files/files_layout.h"
#include "target/files/open_files.h"
#include "target/layout_fit.h"
#include "target/progress_place.h"

namespace lakefeed::files {
namespace {

Location JournalPlace(const Location& target, std::string_view pipeline_folder) {
  return target.Child(kProgressFolder).Child(pipeline_folder).Child(Journal::kFolder);
}

// The newest record of this pipeline, or else of another pipeline in the same folder.
Record FindRecord(const TargetConfig& config, const std::string& pipeline, const Runtime& runtime) {
  const std::string own = PathName(pipeline);
  std::vector<std::string> folders;
  const auto collect = [&](const std::string& folder) { folders.push_back(folder.substr(0, folder.size() - 1)); };
  const auto store = runtime.Open(config.path.Child(kProgressFolder), config.storage);
  store->List({.on_folder = collect, .keys_only = true}, [](const ObjectInfo&) {});
  std::ranges::partition(folders, [&](const std::string& folder) { return folder == own; });
  for (const std::string& folder : folders) {
    Journal journal(runtime.Open(JournalPlace(config.path, folder), config.storage), *store);
    journal.Refresh();
    if (journal.newest().number >= 0) return journal.newest();
  }
  return {};
}

class FilesAttempt;

class FilesTarget final : public Target, public TargetView, public RollingFiles {
 public:
  FilesTarget(TargetConfig config, std::string pipeline, const Runtime& runtime)
      : config_(std::move(config)),
        pipeline_(std::move(pipeline)),
        runtime_(runtime),
        data_(runtime.Open(config_.path, config_.storage)),
        journal_(runtime.Open(JournalPlace(config_.path, PathName(pipeline_)), config_.storage), *data_),
        committer_(journal_, *data_, pipeline_, runtime),
        names_(config_, pipeline_, *data_, runtime) {
    journal_.Refresh();
    // All pipelines of one folder write alike.
    const Record earlier = journal_.newest().number < 0 ? FindRecord(config_, pipeline_, runtime) : journal_.newest();
    const std::string found(earlier.number < 0 ? TableFormatIn(*data_) : earlier.format);
    if (!found.empty() && found != config_.format) {
      throw Error(ErrorKind::kConfig, "{} is in the format {}, and not {}; leave `format` out, or give another path",
                  config_.Describe(), found, config_.format);
    }
    config_.settings.partition_by = PartitionsOf(config_, earlier);
  }

  const TargetView& view() const override { return *this; }
  RollingFiles* as_files() override { return this; }

  void Refresh() override { journal_.Refresh(); }
  int64_t version() const override { return journal_.newest().number; }
  std::optional<Attempt> marker() const override {
    return version() < 0 ? std::nullopt : std::optional(journal_.newest().marker);
  }
  Schema InputSchema() const override { return ColumnsIn(journal_.newest()); }
  bool HasRows(std::optional<Attempt> of) override {
    bool any = committer_.HasPublished();
    if (!of && !any) data_->List({.keys_only = true}, [&](const ObjectInfo& object) { any |= !IsHidden(object.key); });
    Refresh();
    return any;
  }
  Location location() const override { return config_.path; }

  std::shared_ptr<ObjectStore> OpenProgress(bool may_write) override {
    const Location inside = config_.path.Child(kProgressFolder);
    const std::string& recorded = journal_.newest().state_path;
    std::optional<Location> used;
    if (version() >= 0) used = recorded.empty() ? inside : ResolveProgressPlace(recorded, config_.path);
    const Location root = config_.state_path.value_or(used.value_or(inside));
    auto store = runtime_.Open(root.Child(PathName(pipeline_)), config_.storage);
    if (config_.state_path) RequireOwnStatePath(*store, used, config_.path.ToString(), may_write);
    state_path_ = root == inside ? "" : SpellProgressPlace(root, config_.path);
    committer_.KeepWatermarkIn(store);
    return store;
  }

  void Recover() override {
    committer_.Recover();
    committer_.RemoveGarbage();
  }
  int64_t AcceptLosses() override {
    committer_.AcceptLosses();
    return owed_rows();
  }

  Rolled Roll(bool all) override {
    if (all || is_spoilt_) open_.reset();
    Rolled rolled{.next_due_ms = open_ ? open_->DropDue() : INT64_MAX};
    std::set<std::string> staying;
    for (FileEntry& file : open_ ? open_->Entries() : std::vector<FileEntry>()) staying.insert(std::move(file.key));
    for (FileEntry& file : committer_.CloseAllBut(staying))
      rolled.finished.push_back({std::move(file.key), file.bytes, file.rows});
    return rolled;
  }

  int64_t rows_in_open_files() const override {
    int64_t rows = owed_rows();
    for (const FileEntry& file : journal_.newest().files) rows += file.is_closed ? 0 : file.rows;
    return rows;
  }

  std::unique_ptr<AttemptWriter> Begin(const Schema& schema, const BatchTerms& terms) override;

  void Checkpoint() override { committer_.RemoveGarbage(); }
  // Aborts the lost attempts' uploads in the journal. Their uploads in the target go with the next Checkpoint.
  void RemoveAttempts(const FileFilter& has_lost) override {
    journal_.AbortOwnUploads([&](Attempt attempt) { return has_lost(attempt, ""); });
  }

 private:
  friend class FilesAttempt;

  int64_t owed_rows() const {
    int64_t rows = 0;
    for (const FileEntry& file : committer_.OwedFiles()) rows += file.rows;
    return rows;
  }

  TargetConfig config_;
  const std::string pipeline_;
  const Runtime& runtime_;
  const std::shared_ptr<ObjectStore> data_;
  Journal journal_;
  Committer committer_;
  FileNames names_;
  std::string state_path_;
  bool stores_partition_columns_ = false;
  std::shared_ptr<OpenFiles> open_;
  std::atomic<bool> is_spoilt_ = false;  // the open files may hold rows of an attempt that was not committed
};

class FilesAttempt final : public AttemptWriter {
 public:
  FilesAttempt(FilesTarget& target, const Schema& incoming, BatchTerms terms)
      : target_(target), terms_(std::move(terms)), open_(target.open_) {
    if (open_) open_->Begin(terms_);
    if (!incoming.fields.empty()) fit_.emplace(incoming, StoredAmong(incoming, target.config_), open_->layout());
    schema_ = fit_ ? fit_->visible() : target.InputSchema();
  }

  const Schema& schema() const override { return schema_; }
  int64_t batch_bytes() const override { return open_ ? BatchBytesFor(open_->layout(), target_.runtime_) : kMiB; }
  void Write(int worker, const RowBatch& rows, const Array& /*arrivals*/) override {
    if (!fit_ || LengthOf(rows) == 0) return;
    target_.is_spoilt_ = true;
    open_->Write(worker, fit_->Apply(rows));
  }

  AttemptResult Close() override {
    if (!open_) return {.stores = terms_.stores};
    target_.is_spoilt_ = true;
    AttemptResult result{open_->End(), terms_.stores};
    target_.journal_.RecordInputs(terms_.attempt,
                                  terms_.name_inputs ? terms_.name_inputs() : std::vector<std::string>());
    is_closed_ = true;
    return result;
  }

  void Discard() override {
    fit_.reset();
    open_.reset();
    target_.open_.reset();
    target_.journal_.Abandon(terms_.attempt);
  }

  CommitOutcome Commit(const std::vector<PendingFile>& files, std::optional<Attempt> previous, bool,
                       const CommitProperties&) override {
    if (target_.marker() != previous) return CommitOutcome::kLost;
    target_.committer_.RequireOwnFiles();
    if (!target_.committer_.Commit(NextRecord(files))) {
      target_.Refresh();
      if (target_.marker() != previous) return CommitOutcome::kLost;
      target_.committer_.RequireOwnFiles();
      return CommitOutcome::kOutdated;
    }
    target_.is_spoilt_ = !is_closed_;
    return CommitOutcome::kLanded;
  }

 private:
  Record NextRecord(const std::vector<PendingFile>& files) const {
    Record next = target_.journal_.newest();
    next.partition_by.clear();
    for (const PartitionField& field : PartitionsOf(target_.config_, target_.journal_.newest()))
      next.partition_by.push_back(field.ToString());
    if (fit_) next.stores_partition_columns = target_.stores_partition_columns_;
    next.marker = terms_.attempt;
    next.format = target_.config_.format;
    next.schema = schema_;
    next.state_path = target_.state_path_;
    target_.names_.StoreIn(next);
    next.files = is_closed_ ? open_->Entries() : std::vector<FileEntry>();
    for (const PendingFile& file : files) next.files.push_back(DecodeEntry(file.entry));
    return next;
  }

  FilesTarget& target_;
  const BatchTerms terms_;
  std::shared_ptr<OpenFiles> open_;  // null if there are no columns yet
  std::optional<LayoutFit> fit_;
  Schema schema_;
  bool is_closed_ = false;
};

std::unique_ptr<AttemptWriter> FilesTarget::Begin(const Schema& schema, const BatchTerms& terms) {
  if (terms.replaces) {
    throw Error(ErrorKind::kConfig,
                "plain files cannot be replaced in one commit; for --full-refresh, write to a table or a new folder");
  }
  const bool goes_on = open_ && !is_spoilt_ && open_->attempt().tag == terms.attempt.tag;
  if (!goes_on) {
    open_.reset();
    names_.Resume(journal_.newest());
  }
  if (!schema.fields.empty()) {
    const Record& last = journal_.newest();
    stores_partition_columns_ =
        last.schema.fields.empty() ? HoldsPartitionColumns(*data_, config_) : last.stores_partition_columns;
    WriteLayout layout =
        LayOut(ColumnsOf(schema, StoredAmong(schema, config_)), config_, journal_.newest(), stores_partition_columns_);
    if (!open_ || open_->layout().schema != layout.schema)
      open_ = std::make_shared<OpenFiles>(std::move(layout), config_, *data_, journal_, names_, runtime_);
  }
  is_spoilt_ = false;
  return std::make_unique<FilesAttempt>(*this, schema, terms);
}

}  // namespace

void CheckConfig(const TargetConfig& config) {
  const auto refuse_if = [&](bool is_set, std::string_view what) {
    if (!is_set) return;
    throw Error(ErrorKind::kConfig,
                "{} is for tables, and the target is plain {} files; leave it out, or change `format`", what,
                config.format);
  };
  refuse_if(!config.settings.key.empty() || !config.settings.ordering.empty(), "a `key` or an `ordering`");
  refuse_if(config.upserts(), "`mode: upsert`");
  refuse_if(config.mode == WriteMode::kOverwrite, "`mode: overwrite`");
  refuse_if(!config.settings.properties.empty(), "`properties`");
  refuse_if(config.maintenance.compacts.value_or(false) ||
                config.maintenance.expire_ms.value_or(MaintenanceConfig::kNever) != MaintenanceConfig::kNever,
            "`maintenance`");
  FileEnding(config);
  CheckFileNames(config.files);
}

std::string FormatIn(const TargetConfig& config, const std::string& pipeline, const Runtime& runtime) {
  return FindRecord(config, pipeline, runtime).format;
}

std::unique_ptr<Target> OpenTarget(const TargetConfig& config, const std::string& pipeline, const Runtime& runtime) {
  CheckConfig(config);
  return std::make_unique<FilesTarget>(config, pipeline, runtime);
}

}  // namespace lakefeed::files
