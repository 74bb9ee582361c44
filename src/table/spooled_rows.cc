#include "table/spooled_rows.h"

#include <atomic>
#include <mutex>

#include "format/row_spool.h"

namespace lakefeed {

struct SpooledRows::Shared {
  Shared(Schema columns, int64_t memory_bytes) : schema(std::move(columns)), spool(schema, memory_bytes) {}

  const Schema schema;
  RowSpool spool;
  std::mutex mutex;
  std::vector<size_t> pieces;
  int64_t size = 0;
};

SpooledRows::SpooledRows(Schema schema, int64_t memory_bytes)
    : shared_(std::make_shared<Shared>(std::move(schema), memory_bytes)) {}

const Schema& SpooledRows::schema() const { return shared_->schema; }

int64_t SpooledRows::size() const { return shared_->size; }

void SpooledRows::Add(const RowBatch& rows) const {
  if (LengthOf(rows) == 0) return;
  const size_t piece = shared_->spool.Add(rows);
  const std::scoped_lock lock(shared_->mutex);
  shared_->pieces.push_back(piece);
  shared_->size += LengthOf(rows);
}

void SpooledRows::Visit(const Visitor& visit, const std::vector<bool>* chosen) const {
  for (int64_t first = 0; const size_t piece : shared_->pieces) {
    const RowBatch all = shared_->spool.Get(piece);
    const RowBatch rows = chosen == nullptr ? all : ChosenAmong(all, first, *chosen);
    if (LengthOf(rows) > 0) visit(rows, first);
    first += LengthOf(all);
  }
}

Relation SpooledRows::relation() const {
  constexpr int64_t kRowsPerWorker = 100'000;
  const auto scan = [shared = shared_](const std::vector<size_t>& columns, const Filter&) {
    BatchStream stream = [shared, columns, next = std::make_shared<std::atomic<size_t>>()]() -> RowBatch {
      const size_t index = (*next)++;
      return index < shared->pieces.size() ? ColumnsOf(shared->spool.Get(shared->pieces[index]), columns) : nullptr;
    };
    return RelationScan{shared->size / kRowsPerWorker + 1, [stream = std::move(stream)] { return stream; }};
  };
  return {.schema = schema(), .rows_estimate = size(), .scan = scan};
}

RowBatch ChosenAmong(const RowBatch& rows, int64_t first, const std::vector<bool>& chosen) {
  std::vector<int32_t> kept;
  for (int32_t row = 0; row < LengthOf(rows); ++row) {
    if (chosen[first + row]) kept.push_back(row);
  }
  return std::ssize(kept) == LengthOf(rows) ? rows : TakeRows(rows, kept);
}

}  // namespace lakefeed
