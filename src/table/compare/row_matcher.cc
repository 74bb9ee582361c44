#include "table/compare/row_matcher.h"

#include <algorithm>
#include <cstring>

#include "format/row_hash.h"

namespace lakefeed {
namespace {

void SortPrints(std::vector<RowPrint>& prints) {
  std::ranges::sort(prints, {}, [](const RowPrint& print) {
    return std::tuple(print.key, print.content, uint64_t{print.file}, uint64_t{print.row});
  });
}

}  // namespace

RowMatcher::RowMatcher(size_t old_files, int64_t memory_bytes)
    // A vector that grows holds its old and its new memory for a moment.
    : old_files_(old_files), held_max_(memory_bytes / 2 / sizeof(RowPrint)) {}

void RowMatcher::Add(const std::vector<RowPrint>& prints) {
  const std::scoped_lock lock(mutex_);
  if (held_.size() + prints.size() > held_max_) Spill();
  held_.append_range(prints);
}

void RowMatcher::Spill() {
  const Type bytes{TypeKind::kBinary};
  if (!spilled_) spilled_.emplace(Schema{.fields = {{"prints", bytes}}}, 0);
  const auto part_of = [](const RowPrint& print) { return print.key >> (64 - kPartBits); };
  std::ranges::sort(held_, {}, part_of);
  for (auto first = held_.begin(), end = first; first != held_.end(); first = end) {
    end = std::ranges::upper_bound(first, held_.end(), part_of(*first), {}, part_of);
    std::string piece(reinterpret_cast<const char*>(&*first), (end - first) * sizeof(RowPrint));
    pieces_[part_of(*first)].push_back(spilled_->Add(MakeBatch({ArrayOf(bytes, {std::move(piece)})}, 1)));
  }
  held_.clear();
}

void RowMatcher::Match(const Visitor& visit) {
  if (!spilled_) return MatchHeld(visit);
  const auto& spilled = *spilled_;
  Spill();
  for (const std::vector<size_t>& part : pieces_) {
    for (const size_t number : part) {
      const auto piece = std::get<std::string>(ScalarAt(ChildOf(spilled.Get(number), 0), {TypeKind::kBinary}, 0));
      const size_t count = piece.size() / sizeof(RowPrint);
      held_.resize(held_.size() + count);
      std::memcpy(&held_[held_.size() - count], piece.data(), piece.size());
    }
    MatchHeld(visit);
    held_.clear();
  }
}

// Among equal rows the old ones sort first, so pairs cancel from both ends.
void RowMatcher::MatchHeld(const Visitor& visit) {
  SortPrints(held_);
  const auto is_old = [&](size_t i) { return held_[i].file < old_files_; };
  std::vector<RowPrint> gone;
  std::vector<RowPrint> come;
  for (size_t first = 0, end = 0; first < held_.size(); first = end) {
    while (end < held_.size() && held_[end].key == held_[first].key && held_[end].content == held_[first].content)
      ++end;
    size_t low = first;
    size_t high = end;
    for (; low < high && is_old(low) && !is_old(high - 1); ++low) --high;
    for (; low < high; ++low) (is_old(low) ? gone : come).push_back(held_[low]);
    if ((end < held_.size() && held_[end].key == held_[first].key) || (gone.empty() && come.empty())) continue;
    visit(gone, come);
    gone.clear();
    come.clear();
  }
}

std::vector<RowPrint> PrintsOf(const RowBatch& rows, const std::vector<size_t>& key, const std::vector<size_t>& content,
                               size_t file, int64_t first) {
  const std::vector<RowHash> contents = HashRows(ColumnsOf(rows, content));
  const std::vector<RowHash> keys = key.empty() ? contents : HashRows(ColumnsOf(rows, key));
  std::vector<RowPrint> prints(contents.size());
  for (size_t row = 0; row < prints.size(); ++row) prints[row] = {keys[row].high, contents[row].low, file, first + row};
  return prints;
}

}  // namespace lakefeed
