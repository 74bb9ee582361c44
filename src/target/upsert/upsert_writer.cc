#include "target/upsert/upsert_writer.h"

#include <algorithm>

#include "format/column_builder.h"
#include "table/row_diff.h"
#include "target/layout_fit.h"
#include "target/upsert/upsert_plan.h"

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
        snapshot_(replaces_ || table.version() < 0 ? nullptr : table.reader().Read("")),
        files_(table, ColumnsOf(incoming, StoredAmong(incoming, config)),
               replaces_ ? Operation::kOverwrite : Operation::kUpsert, config, pipeline, terms_.attempt, runtime),
        table_terms_(files_.append().upsert_terms()),
        fit_(incoming, StoredAmong(incoming, config), layout()),
        columns_(layout(), table_terms_, config),
        batch_(incoming, columns_, config, runtime),
        remembered_(terms_.replaces ? StateStore() : RememberedDeletes::StoreAmong(terms_.stores), columns_,
                    config.upsert.keep_deletes_ms, terms_.progress, runtime) {}

  const Schema& schema() const override { return fit_.visible(); }
  int64_t batch_bytes() const override { return BatchBytesFor(layout(), runtime_); }

  void Write(int /*worker*/, const RowBatch& rows, const Array& arrivals) override { batch_.Add(rows, arrivals); }

  void Finish() override {
    batch_.Screen(fit_, table_terms_.delete_flag, terms_.set_aside);
    const bool orders_against_table =
        table_terms_.orders_against_table ||
        (config_.upsert.ordering_scope == OrderingScope::kStoredRowsToo && !config_.settings.ordering.empty());
    UpsertPlan& plan = plan_.emplace(batch_, columns_, snapshot_, remembered_, orders_against_table, probe_);
    edit_.still_holds = [this, &plan] { return table_.version() < 0 || plan.HoldsIn(table_.reader().Read("")); };

    WriteWinners(plan);
    DropLosers(plan);
    // A commit that only adds rows needs no files for its change feed.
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
    StateStores stores = replaces_ ? StateStores() : terms_.stores;
    stores[RememberedDeletes::kStoreName] = remembered_.stored();
    return {written_, std::move(stores), updated_, deleted_, written_rows_ - updated_ - deleted_};
  }

  void Discard() override { files_.Discard(); }

  CommitOutcome Commit(const std::vector<PendingFile>& files, std::optional<Attempt> previous, bool accepts_history,
                       const CommitProperties& properties) override {
    return files_.Commit(files, edit_, previous, accepts_history, properties);
  }

 private:
  const WriteLayout& layout() const { return files_.append().layout(); }

  // By the numbers of the batch's rows: the id of the row that each replaces, or -1. Empty if none has one.
  std::vector<int64_t> InheritedIds(const UpsertPlan& plan, const WriteLayout& with_lineage) const {
    std::vector<int64_t> ids;
    for (const auto& [index, losses] : plan.losses()) {
      if (losses.heirs.empty()) continue;
      ids.resize(batch_.size(), -1);
      auto heirs = losses.heirs;
      std::ranges::sort(heirs);
      const std::vector<int64_t> stored = ReadRowIds(*snapshot_, with_lineage, losses.file, losses.replaced, runtime_);
      Require(stored.size() == heirs.size(), "each replaced row is live");
      for (size_t i = 0; i < heirs.size(); ++i) ids[heirs[i].second] = stored[i];
    }
    return ids;
  }

  // An updated row keeps its id, where rows have ids. The commit that last changed it stays null, which means this one.
  void WriteWinners(const UpsertPlan& plan) {
    const WriteLayout& with_lineage = files_.append().moved_layout();
    const std::vector<int64_t> ids =
        with_lineage.has_lineage ? InheritedIds(plan, with_lineage) : std::vector<int64_t>();
    PartitionedWriter& writer = files_.NewWriter(ids.empty() ? layout() : with_lineage);
    batch_.VisitRows(plan.written(), [&](int worker, const RowBatch& rows, int64_t first) {
      if (ids.empty()) return writer.Write(worker, fit_.Apply(rows));
      const Field field{.type = {TypeKind::kInt64}};
      ColumnBuilder column(field);
      for (int64_t row = first; column.length < LengthOf(rows); ++row) {
        if (plan.written()[row]) ids[row] < 0 ? column.AddNull() : column.Add(ids[row]);
      }
      writer.Write(worker,
                   WithColumn(WithColumn(fit_.Apply(rows), column.Take()), Repeat(field.type, {}, LengthOf(rows))));
    });
    written_ = writer.Close();
    written_rows_ = std::ranges::count(plan.written(), true);
  }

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
    const LayoutReader reader(*snapshot_, layout(), runtime_);
    // The old rows keep their partition as the table spells it, so each partition has a writer of its own.
    std::map<std::string, std::vector<const UpsertPlan::Losses*>> partitions;
    for (const auto& [index, losses] : plan.losses()) partitions[losses.file.partition].push_back(&losses);
    for (const auto& [partition, in_files] : partitions) {
      PartitionedWriter& writer = files_.NewWriter(feed, &in_files.front()->file);
      for (const UpsertPlan::Losses* losses : in_files) {
        for (const ChangeType type : {ChangeType::kDelete, ChangeType::kPreimage}) {
          const RowSet& places = type == ChangeType::kDelete ? losses->deleted : losses->replaced;
          if (places.count() == 0) continue;
          reader.Read(losses->file, places, true,
                      [&](const RowBatch& rows) { writer.Write(0, WithChangeType(rows, type)); });
        }
      }
      edit_.feed.append_range(writer.Close());
    }
    PartitionedWriter& writer = files_.NewWriter(feed);
    std::vector<bool> inserting = plan.written();
    for (size_t row = 0; row < inserting.size(); ++row) inserting[row] = inserting[row] && !plan.updating()[row];
    for (const ChangeType type : {ChangeType::kPostimage, ChangeType::kInsert}) {
      batch_.VisitRows(type == ChangeType::kInsert ? inserting : plan.updating(),
                       [&](int worker, const RowBatch& rows, int64_t) {
                         writer.Write(worker, WithChangeType(fit_.Apply(rows), type));
                       });
    }
    edit_.feed.append_range(writer.Close());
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
  int64_t written_rows_ = 0;
};

}  // namespace

std::unique_ptr<AttemptWriter> NewUpsertWriter(Table& table, const Schema& incoming, const BatchTerms& terms,
                                               const TargetConfig& config, const std::string& pipeline, KeyProbe& probe,
                                               const Runtime& runtime) {
  table.Refresh();
  return std::make_unique<UpsertWriter>(table, incoming, terms, config, pipeline, probe, runtime);
}

}  // namespace lakefeed
