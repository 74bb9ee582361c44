#include <algorithm>
#include <set>

#include "base/text.h"
#include "format/conform.h"
#include "target/partitioned_writer.h"
#include "target/target.h"

namespace lakefeed {
namespace {

constexpr std::string_view kProgressFolder = "_lakefeed/";

// Unpartitioned rows are encoded while they are still in the processor's cache. Rows to be sorted into
// partitions come in larger batches, so that each partition gets many at once.
constexpr int64_t kBatchBytes = 512 * kKiB;
constexpr int64_t kPartitionedBatchBytes = 24 * kMiB;

std::string FilePrefix(const std::string& pipeline) { return fmt::format("part-{}-", PathName(pipeline)); }

class TableAttempt final : public AttemptWriter {
 public:
  TableAttempt(ObjectStore& store, std::unique_ptr<TableAppend> append, Schema incoming, MarkerChange marker,
               PartitionedWriter::Options options, int64_t partitioned_batch_bytes)
      : append_(std::move(append)),
        incoming_(std::move(incoming)),
        before_deriving_(schema()),
        marker_(std::move(marker)),
        batch_bytes_(append_->layout().partition_columns.empty() ? kBatchBytes : partitioned_batch_bytes),
        files_(store, *append_, std::move(options)) {
    for (const DerivedColumn& derived : append_->layout().derived)
      before_deriving_.fields[derived.column].nullable = true;
  }

  const Schema& schema() const override { return append_->layout().schema; }
  int64_t batch_bytes() const override { return batch_bytes_; }

  void Write(int worker, const RowBatch& rows) override {
    const RowBatch conformed = Fit(rows, incoming_, before_deriving_);
    files_.Write(worker, append_->layout().derived.empty() ? conformed : WithDerived(conformed));
  }

  std::vector<PendingFile> Close() override { return files_.Close(); }
  void Discard() override { files_.Discard(); }

  CommitOutcome Commit(const std::vector<PendingFile>& files, std::optional<Attempt> previous,
                       bool accepts_history) override {
    marker_.expected = previous.transform(&Attempt::Number);
    marker_.accepts_history = accepts_history;
    return append_->Commit(files, marker_);
  }

 private:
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
    for (const DerivedColumn& derived : append_->layout().derived) {
      const Field& field = schema().fields[derived.column];
      const Array given = std::exchange(columns[derived.column], Derive(derived, schema(), rows));
      if (field.nullable && !incoming_.Named(field.key())) continue;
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
        writer_("lakefeed:" + pipeline_),
        runtime_(runtime),
        store_(runtime.Open(config_.path, config_.storage)),
        table_(OpenTable(store_, config_.format, runtime)) {}

  void Refresh() override { table_->Refresh(); }
  int64_t version() const override { return table_->version(); }
  std::optional<Attempt> marker() const override { return table_->MarkerOf(writer_).transform(Attempt::FromNumber); }
  std::optional<std::string> FindUndoneCommit(int64_t base_version) override {
    return table_->FindUndoneCommit(writer_, base_version);
  }
  Schema InputSchema() const override { return table_->InputSchema(); }
  bool HasRows(std::optional<Attempt> of) override {
    bool any = false;
    // A file that was compacted away still shows that its attempt was committed.
    if (version() >= 0)
      table_->VisitFiles([&](std::string_view key, bool is_live) { any |= of ? WriterOf(key) == of : is_live; });
    return any;
  }

  Location progress_path() const override {
    return config_.path.Child(std::string(kProgressFolder) + PathName(pipeline_));
  }

  std::unique_ptr<AttemptWriter> Begin(const Schema& schema, Attempt attempt) override {
    // Open files get three eighths of the memory, and the batches being decoded and sorted a quarter.
    const int64_t memory = runtime_.MemoryBudget();
    PartitionedWriter::Options options{.name_prefix = FilePrefix(pipeline_) + attempt.Name() + "-",
                                       .codec = config_.codec,
                                       .rolling_bytes = config_.rolling_bytes,
                                       .memory_bytes = memory / 8 * 3};
    return std::make_unique<TableAttempt>(
        *store_, table_->PlanAppend(schema, config_.table), schema,
        MarkerChange{.writer = writer_, .next = attempt.Number()}, std::move(options),
        std::clamp(memory / 10 / runtime_.threads, kBatchBytes, kPartitionedBatchBytes));
  }

  void Tend() override { table_->TendMetadata(); }

  void RemoveAttempts(const std::function<bool(Attempt)>& has_lost) override {
    const auto is_lost = [&](std::string_view key) { return WriterOf(key).transform(has_lost).value_or(false); };
    std::set<std::string> lost;
    store_->List({.keys_only = true}, [&](ObjectInfo object) {
      if (is_lost(object.key)) lost.insert(std::move(object.key));
    });
    // The table has the last word, should someone have rewound or overwritten its log.
    if (!lost.empty()) table_->VisitFiles([&](std::string_view key, bool) { lost.erase(std::string(key)); });
    const std::vector<std::string> keys(lost.begin(), lost.end());
    ParallelFor(keys.size(), kRequestConcurrency, [&](size_t i) { store_->Delete(keys[i]); });
    for (const OpenUpload& upload : store_->ListUploads()) {
      if (is_lost(upload.key)) store_->AbortUpload(upload);
    }
  }

 private:
  std::optional<Attempt> WriterOf(std::string_view key) const {
    const std::string prefix = FilePrefix(pipeline_);
    return BaseName(key).starts_with(prefix) ? Attempt::FromName(BaseName(key).substr(prefix.size())) : std::nullopt;
  }

  const TargetConfig config_;
  const std::string pipeline_;
  const std::string writer_;
  const Runtime& runtime_;
  std::shared_ptr<ObjectStore> store_;
  std::unique_ptr<Table> table_;
};

}  // namespace

std::unique_ptr<Target> OpenTarget(const TargetConfig& config, const std::string& pipeline, const Runtime& runtime) {
  return std::make_unique<TableTarget>(config, pipeline, runtime);
}

std::vector<std::string> ListPipelines(const TargetConfig& config, const Runtime& runtime) {
  std::vector<std::string> names;
  const auto note = [&](std::string folder) {
    folder.pop_back();
    names.push_back(PercentDecode(BaseName(folder)));
  };
  runtime.Open(config.path, config.storage)
      ->List({.folder = std::string(kProgressFolder), .on_folder = note}, [](const ObjectInfo&) {});
  std::ranges::sort(names);
  return names;
}

}  // namespace lakefeed
