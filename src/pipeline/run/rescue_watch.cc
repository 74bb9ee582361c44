#include "pipeline/run/rescue_watch.h"

#include <algorithm>

#include "base/checksum.h"
#include "format/arrow_util.h"

namespace lakefeed {
namespace {

// Adds the hash of each text that is not null, and returns how many there were.
int64_t AddHashes(const arrow::ArrayData& texts, std::unordered_set<uint64_t>& hashes) {
  for (int64_t row = 0; row < texts.length; ++row) {
    if (!IsNullAt(texts, row)) hashes.insert(Hash64(BytesAt(texts, row)));
  }
  return texts.length - texts.GetNullCount();
}

}  // namespace

std::vector<size_t> RescueWatch::ColumnsIn(const Schema& output, const std::optional<Schema>& declared) {
  std::vector<size_t> columns;
  for (size_t i = 0; i < output.fields.size(); ++i) {
    const Field& column = output.fields[i];
    // In a join of two sources, the second has a number after its name.
    if (column.name.starts_with(kRescuedColumn) && column.type.is_text() && (!declared || declared->Named(column.name)))
      columns.push_back(i);
  }
  return columns;
}

void RescueWatch::ObserveInput(const Array& rescued) {
  if (rescued->type->id() != arrow::Type::STRING) return;
  const std::scoped_lock lock(mutex_);
  AddHashes(*rescued, went_in_);
}

void RescueWatch::ObserveOutput(const RowBatch& rows, const std::vector<size_t>& columns) {
  for (const size_t column : columns) {
    const std::scoped_lock lock(mutex_);
    count_out_ += AddHashes(*ChildOf(rows, column), came_out_);
  }
}

bool RescueWatch::AllCameOut(int64_t rescued_rows) const {
  return count_out_ >= rescued_rows &&
         std::ranges::all_of(went_in_, [&](uint64_t hash) { return came_out_.contains(hash); });
}

}  // namespace lakefeed
