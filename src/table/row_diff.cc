#include "table/row_diff.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <span>

#include "base/checksum.h"
#include "format/json/json_writer.h"
#include "table/read/sift.h"

namespace lakefeed {
namespace {

struct RowPrint {
  uint64_t key;
  uint64_t content;
  uint64_t file : 24;  // an index into the commit's files, of which the removed ones come first
  uint64_t row : 40;

  auto Order() const { return std::tuple(key, content, uint64_t{file}, uint64_t{row}); }
};

class Comparison {
 public:
  Comparison(std::shared_ptr<const TableSnapshot> snapshot, const TableCommit& commit, const std::vector<size_t>& key,
             const Runtime& runtime)
      : snapshot_(std::move(snapshot)),
        files_(commit.removed),
        removed_count_(commit.removed.size()),
        runtime_(runtime),
        prints_max_(runtime.MemoryBudget() / 4 / sizeof(RowPrint)) {
    files_.append_range(commit.added);
    for (size_t i = 0; i < snapshot_->schema.fields.size(); ++i) {
      if (snapshot_->unreadable.contains(i)) continue;
      if (std::ranges::contains(key, i)) key_.push_back(read_.fields.size());
      if (i >= snapshot_->own_columns) content_.push_back(read_.fields.size());
      read_.fields.push_back(snapshot_->schema.fields[i]);
    }
  }

  RowDiff Run() {
    for (first_key_ = 0;; first_key_ = last_key_ + 1) {
      last_key_ = UINT64_MAX;
      prints_.clear();
      ParallelFor(files_.size(), runtime_.threads, [&](size_t file) { Gather(file); });
      std::ranges::sort(prints_, {}, &RowPrint::Order);
      for (auto first = prints_.begin(), end = first; first != prints_.end(); first = end) {
        end = std::find_if(first, prints_.end(), [&](const RowPrint& print) { return print.key != first->key; });
        Judge({first, end});
      }
      if (last_key_ == UINT64_MAX) return Result();
    }
  }

 private:
  struct Chosen {
    std::shared_ptr<RowSet> rows = std::make_shared<RowSet>();
    int64_t count = 0;
  };

  void Gather(size_t file) {
    const BatchStream stream = ReadDataFile(*snapshot_, files_[file], read_);
    std::string text;
    std::vector<RowPrint> prints;
    uint64_t number = 0;
    while (const RowBatch rows = stream()) {
      runtime_.ThrowIfStopped();
      std::vector<Array> columns(read_.fields.size());
      for (size_t i = 0; i < columns.size(); ++i) columns[i] = ChildOf(rows, i);
      const auto spell = [&](const std::vector<size_t>& chosen, int64_t row) -> std::string_view {
        text.clear();
        for (const size_t i : chosen) AppendJson(text += ',', columns[i], read_.fields[i].type, row);
        return text;
      };
      prints.clear();
      for (int64_t row = 0; row < LengthOf(rows); ++row) {
        const uint64_t content = Hash64(spell(content_, row));
        prints.push_back({key_.empty() ? Crc64(0, text) : Hash64(spell(key_, row)), content, file, number++});
      }
      Keep(prints);
    }
  }

  // A pass takes a range of keys, which is halved for as long as it holds too many rows.
  void Keep(const std::vector<RowPrint>& prints) {
    const auto is_outside = [&](const RowPrint& print) { return print.key < first_key_ || print.key > last_key_; };
    const std::scoped_lock lock(mutex_);
    std::ranges::remove_copy_if(prints, std::back_inserter(prints_), is_outside);
    while (prints_.size() > prints_max_ && last_key_ > first_key_) {
      last_key_ = first_key_ + (last_key_ - first_key_) / 2;
      std::erase_if(prints_, is_outside);
    }
  }

  // Classifies the rows of one key. Among equal rows the removed ones sort first, so pairs cancel from both ends.
  void Judge(std::span<const RowPrint> prints) {
    gone_.clear();
    come_.clear();
    for (size_t first = 0, end = 0; first < prints.size(); first = end) {
      while (end < prints.size() && prints[end].content == prints[first].content) ++end;
      size_t low = first;
      size_t high = end;
      for (; low < high && IsRemoved(prints[low]) && !IsRemoved(prints[high - 1]); ++low) --high;
      for (; low < high; ++low) (IsRemoved(prints[low]) ? gone_ : come_).push_back(prints[low]);
    }
    const size_t updates = key_.empty() ? 0 : std::min(gone_.size(), come_.size());
    for (size_t i = 0; i < gone_.size(); ++i)
      Choose(gone_[i], i < updates ? ChangeType::kPreimage : ChangeType::kDelete);
    for (size_t i = 0; i < come_.size(); ++i)
      Choose(come_[i], i < updates ? ChangeType::kPostimage : ChangeType::kInsert);
  }

  bool IsRemoved(const RowPrint& print) const { return print.file < removed_count_; }

  void Choose(const RowPrint& print, ChangeType type) {
    Chosen& chosen = chosen_[{type, size_t{print.file}}];
    chosen.rows->Add(print.row);
    ++chosen.count;
  }

  RowDiff Result() const {
    RowDiff diff;
    for (const auto& [place, chosen] : chosen_) {
      const auto judge = [numbers = chosen.rows](const RowBatch& rows, int64_t first) {
        std::vector<int32_t> kept;
        numbers->Visit(first, first + LengthOf(rows),
                       [&](uint64_t row) { kept.push_back(static_cast<int32_t>(row - first)); });
        return kept;
      };
      // Rows are known by their order, which holds only for the same columns.
      diff.of(place.first).emplace_back(Sifted(snapshot_, files_[place.second], read_, judge)).rows = chosen.count;
    }
    return diff;
  }

  const std::shared_ptr<const TableSnapshot> snapshot_;
  std::vector<DataFile> files_;
  const size_t removed_count_;
  const Runtime& runtime_;
  const size_t prints_max_;
  Schema read_;
  std::vector<size_t> key_;  // indices into read_, as in content_
  std::vector<size_t> content_;

  std::mutex mutex_;
  uint64_t first_key_ = 0;
  uint64_t last_key_ = 0;
  std::vector<RowPrint> prints_;
  std::vector<RowPrint> gone_;
  std::vector<RowPrint> come_;
  std::map<std::pair<ChangeType, size_t>, Chosen> chosen_;  // by type of change and file
};

}  // namespace

RowDiff CompareRows(const std::shared_ptr<const TableSnapshot>& snapshot, const TableCommit& commit,
                    const std::vector<size_t>& key, const Runtime& runtime) {
  if (!commit.removed.empty() && !commit.added.empty()) return Comparison(snapshot, commit, key, runtime).Run();
  RowDiff diff;
  diff.of(ChangeType::kDelete) = commit.removed;
  diff.of(ChangeType::kInsert) = commit.added;
  return diff;
}

}  // namespace lakefeed
