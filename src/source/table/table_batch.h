#pragma once

#include <functional>
#include <memory>

#include "source/source.h"
#include "source/table/table_changes.h"
#include "table/scan.h"

namespace lakefeed {

// Some of a table's commits, or a part of its first snapshot. A split is a part of a scan.
class TableBatch final : public SourceBatch {
 public:
  using SnapshotReader = std::function<std::shared_ptr<const TableSnapshot>()>;
  // What the batch leaves to its source.
  struct Owner {
    SnapshotReader before;
    SnapshotReader after;
    std::function<SourceState(const Schema&)> stage;
    std::function<void(bool was_staged)> accept;
    bool is_news = false;   // even with no rows
    std::string span = {};  // which part of which table, for people
    std::string plan = {};  // by which the source can make it again
  };

  TableBatch(const TableChanges& changes, Owner owner, const SourceUse& use);

  // What Owner::plan was for a saved plan; empty if that is of another kind of batch.
  static std::string PlanIn(const Json& saved);
  // The batch, or the part of it that was saved. Null if it has other files or columns now.
  static std::unique_ptr<SourceBatch> AsSaved(std::unique_ptr<TableBatch> batch, const Json& saved);

  const BatchInfo& info() const override { return info_; }
  std::unique_ptr<SplitReader> NewReader(ReadSink sink) const override;
  std::optional<Relation> Rows(WhichRows which) const override;
  std::vector<std::string> NameInputs() const override;
  SourceState Stage(Attempt attempt) override;
  void Accept() override { owner_.accept(was_staged_); }
  std::string Save(std::optional<SplitRange> part) const override;

 private:
  uint64_t Fingerprint() const;
  Relation Whole(std::shared_ptr<const TableSnapshot> table) const;

  const Owner owner_;
  std::shared_ptr<const TableSnapshot> rows_;
  const std::vector<std::string> hidden_;
  BatchInfo info_;
  std::unique_ptr<const TableScan> scan_;
  mutable uint64_t fingerprint_ = 0;  // 0 until it is needed
  bool was_staged_ = false;
};

}  // namespace lakefeed
