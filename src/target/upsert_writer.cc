#include "target/upsert_writer.h"

#include <algorithm>

#include "table/row_diff.h"
#include "target/layout_fit.h"
#include "target/upsert_plan.h"

namespace lakefeed {
namespace {

RowBatch WithChangeType(const RowBatch& rows, ChangeType type) {
  const Scalar name = std::string(kChangeTypeNames[static_cast<size_t>(type)]);
  return WithColumn(rows, Repeat({TypeKind::kString}, name, LengthOf(rows)));
}

class UpsertWriter final : public AttemptWriter {
 public:
  UpsertWriter(Table& table, const Schema& incoming, BatchTerms terms, const TargetConfig& config,
               const std::string& pipeline, KeyProbe& probe, const Runtime& runtime)
      : table_(table),
        terms_(std::move(terms)),
        config_(config),
        probe_(probe),
        runtime_(runtime),
        replaces_(terms_.replaces && table.version() >= 0),
        snapshot_(replaces_ || table.version() < 0 ? nullptr : table.Read("")),
        files_(table, ColumnsOf(incoming, StoredAmong(incoming, config)),
               replaces_ ? Operation::kOverwrite : Operation::kUpsert, config, pipeline, terms_.attempt, runtime),
        table_terms_(files_.append().upsert_terms()),
        fit_(incoming, StoredAmong(incoming, config), layout()),
        columns_(layout(), table_terms_, config),
        batch_(incoming, columns_, config, runtime),
        remembered_(terms_.replaces ? DeletedKeys() : terms_.deleted_keys, columns_, config.upsert.keep_deletes_ms,
                    terms_.progress, runtime) {}

  const Schema& schema() const override { return fit_.visible(); }
  int64_t batch_bytes() const override { return BatchBytesFor(layout(), runtime_); }

  void BeginRun(int worker, int64_t run) override { batch_.BeginRun(worker, run); }
  void Write(int worker, const RowBatch& rows) override { batch_.Add(worker, rows); }

  void Settle() override {
    batch_.Screen(fit_.visible(), table_terms_.delete_flag, terms_.set_aside);
    const bool orders_against_table =
        table_terms_.orders_against_table || (!config_.upsert.defers_to_table && !config_.settings.ordering.empty());
    UpsertPlan& plan = plan_.emplace(batch_, columns_, snapshot_, remembered_, orders_against_table, probe_);
    edit_.still_holds = [this, &plan] { return table_.version() < 0 || plan.HoldsIn(table_.Read("")); };

    PartitionedWriter& writer = files_.NewWriter(layout());
    batch_.VisitRows(plan.written(), [&](int worker, const RowBatch& rows) { writer.Write(worker, fit_.Apply(rows)); });
    written_ = writer.Close();
    DropLosers(plan);
    // A commit that only adds rows is its own feed.
    if (const WriteLayout* const feed = files_.append().feed_layout(); feed != nullptr && !plan.losses().empty())
      WriteFeed(plan, *feed);
    if (columns_.has_ordering()) {
      remembered_.Add(
          std::ranges::count(plan.deleting(), true),
          [&](const BatchConsumer& take) { batch_.VisitKeys(plan.deleting(), take); }, terms_.attempt);
    }
  }

  AttemptResult Close() override {
    if (replaces_) edit_ = RemoveAllFiles(table_);
    return {written_, remembered_.stored(), updated_, deleted_};
  }

  void Discard() override { files_.Discard(); }

  CommitOutcome Commit(const std::vector<PendingFile>& files, std::optional<Attempt> previous, bool accepts_history,
                       const CommitNotes& notes) override {
    return files_.Commit(files, edit_, previous, accepts_history, notes);
  }

 private:
  const WriteLayout& layout() const { return files_.append().layout(); }

  void DropLosers(const UpsertPlan& plan) {
    for (const auto& [index, losses] : plan.losses()) {
      RowSet dropped = losses.replaced;
      dropped.AddAll(losses.deleted);
      updated_ += losses.replaced.count();
      deleted_ += losses.deleted.count();
      FileChange& change = edit_.changes.emplace_back(losses.file, std::nullopt, dropped.count());
      if (losses.file.deleted_rows) dropped.AddAll(losses.file.deleted_rows());
      if (dropped.count() == losses.file.rows) continue;
      if (table_terms_.marks_deleted_rows) {
        change.deleted = std::move(dropped);
      } else {
        moves_.push_back({{losses.file}, std::move(dropped)});
      }
    }
    if (!moves_.empty()) written_.append_range(MoveRows(*snapshot_, moves_, files_, runtime_));
  }

  void WriteFeed(const UpsertPlan& plan, const WriteLayout& feed) {
    PartitionedWriter& writer = files_.NewWriter(feed);
    const LayoutReader reader(*snapshot_, layout(), runtime_);
    for (const auto& [index, losses] : plan.losses()) {
      for (const ChangeType type : {ChangeType::kDelete, ChangeType::kPreimage}) {
        const RowSet& places = type == ChangeType::kDelete ? losses.deleted : losses.replaced;
        if (places.count() == 0) continue;
        reader.Read(losses.file, places, true,
                    [&](const RowBatch& rows) { writer.Write(0, WithChangeType(rows, type)); });
      }
    }
    std::vector<bool> inserting = plan.written();
    for (size_t row = 0; row < inserting.size(); ++row) inserting[row] = inserting[row] && !plan.updating()[row];
    for (const ChangeType type : {ChangeType::kPostimage, ChangeType::kInsert}) {
      batch_.VisitRows(
          type == ChangeType::kInsert ? inserting : plan.updating(),
          [&](int worker, const RowBatch& rows) { writer.Write(worker, WithChangeType(fit_.Apply(rows), type)); });
    }
    edit_.feed = writer.Close();
  }

  Table& table_;
  const BatchTerms terms_;
  const TargetConfig& config_;
  KeyProbe& probe_;
  const Runtime& runtime_;
  const bool replaces_;
  // Read before the commit is planned, so that the plan has every column of its files.
  const std::shared_ptr<const TableSnapshot> snapshot_;
  std::vector<Move> moves_;
  AttemptFiles files_;
  const UpsertTerms table_terms_;
  const LayoutFit fit_;
  const KeyColumns columns_;
  UpsertBatch batch_;
  RememberedDeletes remembered_;

  std::optional<UpsertPlan> plan_;
  TableEdit edit_;
  std::vector<PendingFile> written_;
  int64_t updated_ = 0;
  int64_t deleted_ = 0;
};

}  // namespace

std::unique_ptr<AttemptWriter> NewUpsertWriter(Table& table, const Schema& incoming, const BatchTerms& terms,
                                               const TargetConfig& config, const std::string& pipeline, KeyProbe& probe,
                                               const Runtime& runtime) {
  table.Refresh();
  return std::make_unique<UpsertWriter>(table, incoming, terms, config, pipeline, probe, runtime);
}

}  // namespace lakefeed
