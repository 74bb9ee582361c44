#include <algorithm>
#include <ranges>
#include <set>

#include "base/log.h"
#include "base/text.h"
#include "format/conform.h"
#include "table/history.h"
#include "target/partitioned_writer.h"
#include "target/progress_place.h"
#include "target/target.h"

namespace lakefeed {
namespace {

// A file's name starts with its kind, its pipeline and its attempt.
constexpr std::string_view kDataKind = "part";
constexpr std::string_view kMetadataKind = "meta";

// Unpartitioned rows are encoded while they are still in the processor's cache. Rows to be sorted into
// partitions come in larger batches, so that each partition gets many at once.
constexpr int64_t kBatchBytes = 512 * kKiB;
constexpr int64_t kPartitionedBatchBytes = 24 * kMiB;

Schema VisibleColumns(const WriteLayout& layout) {
  Schema schema = layout.schema;
  schema.fields.resize(schema.fields.size() - layout.hidden_columns);
  return schema;
}

void TakeIncomingNames(Type& read, const Type& written) {
  for (size_t i = 0; i < read.fields.size() && read.kind == written.kind; ++i) {
    const auto match = read.kind == TypeKind::kStruct ? written.Named(read.fields[i].name, i) : std::optional(i);
    if (!match) continue;
    if (read.kind == TypeKind::kStruct) read.fields[i].name = written.fields[*match].key();
    TakeIncomingNames(read.fields[i].type, written.fields[*match].type);
  }
}

class TableAttempt final : public AttemptWriter {
 public:
  TableAttempt(std::unique_ptr<TableAppend> append, Schema incoming, MarkerChange marker,
               const std::string& name_prefix, PartitionedWriter::Options options, int64_t partitioned_batch_bytes)
      : append_(std::move(append)),
        incoming_(std::move(incoming)),
        schema_(VisibleColumns(append_->layout())),
        before_deriving_(schema_),
        marker_(std::move(marker)),
        batch_bytes_(append_->layout().partition_columns.empty() ? kBatchBytes : partitioned_batch_bytes),
        files_(*append_, WithNames(std::move(options), name_prefix)) {
    for (const DerivedColumn& derived : append_->layout().derived) {
      if (derived.column < schema_.fields.size()) before_deriving_.fields[derived.column].nullable = true;
    }
  }

  const Schema& schema() const override { return schema_; }
  int64_t batch_bytes() const override { return batch_bytes_; }

  void Write(int worker, const RowBatch& rows) override {
    const RowBatch conformed = Fit(rows, incoming_, before_deriving_);
    files_.Write(worker, append_->layout().derived.empty() ? conformed : WithDerived(conformed));
  }

  std::vector<PendingFile> Close() override { return files_.Close(); }
  void Discard() override {
    files_.Discard();
    append_->Abandon();
  }

  CommitOutcome Commit(const std::vector<PendingFile>& files, std::optional<Attempt> previous, bool accepts_history,
                       const CommitNotes& notes) override {
    marker_.notes = notes;
    marker_.expected = previous.transform(&Attempt::Number);
    marker_.accepts_history = accepts_history;
    return append_->Commit(files, marker_);
  }

 private:
  PartitionedWriter::Options WithNames(PartitionedWriter::Options options, const std::string& prefix) {
    options.start_file = [this, prefix](const std::string& folder, int serial) {
      return append_->StartFile(folder, fmt::format("{}{:05}.parquet", prefix, serial), serial, marker_);
    };
    return options;
  }

  static RowBatch Fit(const RowBatch& rows, const Schema& from, const Schema& to) {
    Conformed conformed = Conform(rows, from, to, {}, false);
    if (!conformed.rows)
      throw Error(ErrorKind::kData, "cannot write the rows: the column {}; mend the input, or change the table",
                  conformed.cause);
    return std::move(conformed.rows);
  }

  RowBatch WithDerived(const RowBatch& rows) const {
    std::vector<Array> columns;
    for (size_t i = 0; i < schema().fields.size(); ++i) columns.push_back(ChildOf(rows, i));
    const WriteLayout& layout = append_->layout();
    columns.resize(layout.schema.fields.size());
    for (const DerivedColumn& derived : layout.derived) {
      const Field& field = layout.schema.fields[derived.column];
      const Array given = std::exchange(columns[derived.column], Derive(derived, layout.schema, rows));
      if (!given || (field.nullable && !incoming_.Named(field.key()))) continue;
      for (int64_t row = 0; row < LengthOf(rows); ++row) {
        const Scalar stated = ScalarAt(given, field.type, row);
        const Scalar computed = ScalarAt(columns[derived.column], field.type, row);
        if (stated.index() == 0 ? field.nullable || computed.index() != 0 : stated == computed) continue;
        throw Error(
            ErrorKind::kData,
            "the table generates its column '{}' as '{}', {}; mend the input, or declare `columns` without it",
            field.name, ScalarText(computed, field.type),
            stated.index() == 0 ? "but it is NOT NULL" : "but a row has '" + ScalarText(stated, field.type) + "'");
      }
    }
    return MakeBatch(std::move(columns), LengthOf(rows));
  }

  std::unique_ptr<TableAppend> append_;
  Schema incoming_;
  Schema schema_;
  Schema before_deriving_;
  MarkerChange marker_;
  int64_t batch_bytes_;
  PartitionedWriter files_;
};

class TableTarget final : public Target {
 public:
  TableTarget(TargetConfig config, std::string pipeline, const Runtime& runtime)
      : config_(std::move(config)),
        pipeline_(std::move(pipeline)),
        runtime_(runtime),
        table_(OpenTable(config_, runtime)) {}

  void Refresh() override { table_->Refresh(); }
  int64_t version() const override { return table_->version(); }
  std::optional<Attempt> marker() const override { return table_->MarkerOf(pipeline_).transform(Attempt::FromNumber); }
  std::optional<std::string> FindUndoneCommit(int64_t base_version) override {
    return table_->FindUndoneCommit(pipeline_, base_version);
  }
  Schema InputSchema() const override { return table_->InputSchema(); }
  std::shared_ptr<const TableSnapshot> Read() override {
    if (version() < 0) return nullptr;
    // A position stays readable while the table is checkpointed and cleaned.
    const auto history = table_->History();
    const auto rows = std::make_shared<TableSnapshot>(*history->Read(history->Newest(), history->Newest()));
    if (rows->schema.fields.size() == rows->own_columns) return nullptr;
    TakeIncomingNames(rows->schema, table_->PlanAppend(InputSchema(), config_.settings)->layout().schema);
    return rows;
  }
  CommitNotes LastNotes(const NotesTest& test, bool in_archive) override { return table_->LastNotes(test, in_archive); }
  std::optional<std::string> Property(std::string_view key) const override { return table_->Property(key); }
  bool HasRows(std::optional<Attempt> of) override {
    bool any = false;
    // A file that was compacted away still shows that its attempt was committed.
    if (version() >= 0)
      table_->VisitFiles([&](std::string_view name, bool is_live) { any |= of ? WriterOf(name) == of : is_live; });
    return any;
  }

  Location location() const override { return table_->location(); }

  std::shared_ptr<ObjectStore> OpenProgress(bool may_write) override {
    ProgressPlace place = FindProgressPlace(config_, pipeline_, *table_, may_write);
    config_.settings.records = std::move(place.records);
    return std::move(place.store);
  }

  void Recover() override { table_->Recover(pipeline_, config_.settings); }

  bool must_be_created() const override { return table_->must_be_created(); }
  void Create(const Schema& schema) override { table_->Create(schema, config_.settings); }

  std::unique_ptr<AttemptWriter> Begin(const Schema& schema, Attempt attempt) override {
    // Open files get three eighths of the memory, and the batches being decoded and sorted a quarter.
    const int64_t memory = runtime_.MemoryBudget();
    PartitionedWriter::Options options{
        .codec = config_.codec, .rolling_bytes = config_.rolling_bytes, .memory_bytes = memory / 8 * 3};
    return std::make_unique<TableAttempt>(
        table_->PlanAppend(schema, config_.settings), schema,
        MarkerChange{.writer = pipeline_,
                     .next = attempt.Number(),
                     .file_prefix = FilePrefix(kMetadataKind) + attempt.Name() + "-"},
        FilePrefix(kDataKind) + attempt.Name() + "-", std::move(options),
        std::clamp(memory / 10 / runtime_.threads, kBatchBytes, kPartitionedBatchBytes));
  }

  void Tend() override { table_->TendMetadata(config_.settings); }

  void RemoveAttempts(const std::function<bool(Attempt)>& has_lost) override {
    try {
      RemoveFilesOf(has_lost);
    } catch (const Error& error) {
      // Some catalogs' stores, such as that of S3 Tables, allow no listing and no deleting.
      if (error.kind() != ErrorKind::kConfig || !config_.has_catalog()) throw;
      Warn("the files of failed attempts are left to orphan removal: {}", error.what());
    }
  }

 private:
  void RemoveFilesOf(const std::function<bool(Attempt)>& has_lost) {
    const auto is_lost = [&](std::string_view key) { return WriterOf(key).transform(has_lost).value_or(false); };
    const std::vector<std::shared_ptr<ObjectStore>> stores = table_->WrittenStores();
    std::map<std::string, std::pair<ObjectStore*, std::string>> lost;  // by name
    for (const auto& store : stores) {
      store->List({.keys_only = true}, [&](const ObjectInfo& object) {
        if (is_lost(object.key)) lost[std::string(BaseName(object.key))] = {store.get(), object.key};
      });
    }
    // The table has the last word, should someone have rewound or overwritten its log.
    if (!lost.empty()) table_->VisitFiles([&](std::string_view name, bool) { lost.erase(std::string(name)); });
    const auto files = lost | std::views::values | std::ranges::to<std::vector>();
    ParallelFor(files.size(), kRequestConcurrency, [&](size_t i) { files[i].first->Delete(files[i].second); });
    for (const auto& store : stores) {
      for (const OpenUpload& upload : store->ListUploads()) {
        if (is_lost(upload.key)) store->AbortUpload(upload);
      }
    }
  }

  std::string FilePrefix(std::string_view kind) const { return fmt::format("{}-{}-", kind, PathName(pipeline_)); }

  std::optional<Attempt> WriterOf(std::string_view key) const {
    for (const std::string_view kind : {kDataKind, kMetadataKind}) {
      if (const std::string prefix = FilePrefix(kind); BaseName(key).starts_with(prefix))
        return Attempt::FromName(BaseName(key).substr(prefix.size()));
    }
    return table_->MarkerInName(pipeline_, BaseName(key)).transform(Attempt::FromNumber);
  }

  TargetConfig config_;
  const std::string pipeline_;
  const Runtime& runtime_;
  std::unique_ptr<Table> table_;
};

}  // namespace

std::unique_ptr<Target> OpenTarget(const TargetConfig& config, const std::string& pipeline, const Runtime& runtime) {
  return std::make_unique<TableTarget>(config, pipeline, runtime);
}

std::vector<std::string> ListPipelines(const TargetConfig& config, const Runtime& runtime) {
  const auto table = OpenTable(config, runtime);
  std::set<std::string> names(std::from_range, table->Writers());
  const auto note = [&](std::string folder) {
    folder.pop_back();
    names.insert(PercentDecode(folder));
  };
  if (!config.has_catalog())
    table->StoreAt(config.path.Child(table->progress_folder()), true)->List({.on_folder = note}, [](const ObjectInfo&) {
    });
  return {names.begin(), names.end()};
}

}  // namespace lakefeed
