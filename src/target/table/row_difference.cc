#include "target/table/row_difference.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "table/compare/row_matcher.h"
#include "target/layout_fit.h"

namespace lakefeed {
namespace {

// Makes the prints of the stored rows in a scope. Thread-safe.
class ScopeReader {
 public:
  ScopeReader(const TableSnapshot& stored, const Schema& columns, const RowScope& scope, const Runtime& runtime)
      : scope_(scope), runtime_(runtime), all_(stored, columns), keys_(stored, ColumnsOf(columns, scope.columns)) {}

  // The files that may hold rows of the scope.
  std::vector<DataFile> Files() const {
    Filter filter;
    for (size_t i = 0; scope_.keys && i < scope_.columns.size(); ++i) {
      if (const auto place = keys_.PlaceInSnapshot(i))
        filter.parts.push_back(OnColumn(scope_.keys->filters()[i], *place));
    }
    std::vector<DataFile> files = all_.snapshot().plan_files(filter);
    std::erase_if(files, [](const DataFile& file) { return file.rows == 0; });
    return files;
  }

  // Visits a file's rows in the scope, in all compared columns, with their positions. Returns the file's count of rows,
  // if it visited any.
  int64_t Read(const DataFile& file,
               const std::function<void(const RowBatch&, const std::vector<int64_t>&)>& visit) const {
    // The key's columns alone are read first, since most rows of a large file are out of scope.
    const RowSet places = scope_.keys ? FindKeys(file) : RowSet();
    if (scope_.keys && places.count() == 0) return 0;
    const auto reader = all_.Open(file);
    int64_t rows = reader->rows();
    for (int group = 0; group < reader->groups(); ++group) {
      if (scope_.keys && !reader->MayHoldAny(group, places)) continue;
      reader->Seek(group);
      for (PlacedRows read = reader->Next(); read.rows; read = reader->Next()) {
        runtime_.ThrowIfStopped();
        const int64_t end = read.first + LengthOf(read.rows);
        rows = std::max(rows, end);
        std::vector<int32_t> kept;
        std::vector<int64_t> positions;
        const auto keep = [&](uint64_t position) {
          kept.push_back(static_cast<int32_t>(position - read.first));
          positions.push_back(static_cast<int64_t>(position));
        };
        if (scope_.keys) places.Visit(read.first, end, keep);
        for (int64_t position = read.first; !scope_.keys && position < end; ++position) {
          if (read.IsLive(position - read.first)) keep(position);
        }
        if (kept.empty()) continue;
        visit(all_.Shape(file, std::ssize(kept) == end - read.first ? read.rows : TakeRows(read.rows, kept)),
              positions);
      }
    }
    return rows;
  }

 private:
  RowSet FindKeys(const DataFile& file) const {
    RowSet places;
    const auto reader = keys_.Open(file);
    for (int group = 0; group < reader->groups(); ++group) {
      if (!MayHoldKeys(*reader, group)) continue;
      reader->Seek(group);
      for (PlacedRows read = reader->Next(); read.rows; read = reader->Next()) {
        runtime_.ThrowIfStopped();
        for (const int32_t row : scope_.keys->Find(keys_.Shape(file, read.rows))) {
          if (read.IsLive(row)) places.Add(read.first + row);
        }
      }
    }
    return places;
  }

  bool MayHoldKeys(const LiveFileReader& reader, int group) const {
    for (size_t i = 0; i < scope_.columns.size(); ++i) {
      const auto place = keys_.PlaceInReader(i);
      if (!place) continue;
      const ValueRange range = reader.RangeIn(group, *place);
      if (!scope_.keys->filters()[i].MayHold([&](const Filter& test) { return test.MayHoldIn(range); })) return false;
    }
    return true;
  }

  const RowScope& scope_;
  const Runtime& runtime_;
  const StoredColumns all_;
  const StoredColumns keys_;
};

}  // namespace

RowFates FindDifference(const SpooledRows& fresh, const TableSnapshot& stored, const Schema& columns,
                        const RowScope& scope, const std::vector<size_t>& key, const Runtime& runtime) {
  const ScopeReader reader(stored, columns, scope, runtime);
  std::vector<DataFile> files = reader.Files();
  std::vector<size_t> content(columns.fields.size());
  std::ranges::iota(content, 0);
  RowMatcher matcher(files.size(), runtime.MemoryBudget() / 8);
  std::atomic<bool> has_met = false;
  ParallelFor(files.size(), runtime.threads, [&](size_t i) {
    stored.access->Decoding(files[i].path, [&] {
      files[i].rows = reader.Read(files[i], [&](const RowBatch& rows, const std::vector<int64_t>& positions) {
        std::vector<RowPrint> prints = PrintsOf(rows, key, content, i, 0);
        for (RowPrint& print : prints) print.row = positions[print.row];
        matcher.Add(prints);
        has_met = true;
      });
    });
  });
  RowFates fates{std::vector<bool>(fresh.size(), !has_met), std::vector<bool>(fresh.size())};
  if (!has_met) return fates;

  fresh.Visit(
      [&](const RowBatch& rows, int64_t first) { matcher.Add(PrintsOf(rows, key, content, files.size(), first)); });
  matcher.Match([&](const std::vector<RowPrint>& gone, const std::vector<RowPrint>& come) {
    for (const RowPrint& print : come) fates.written[print.row] = true;
    for (size_t i = 0; i < gone.size(); ++i) {
      const size_t file = gone[i].file;
      if (!fates.losses.contains(file)) fates.losses.emplace(file, FileLosses{files[file]});
      FileLosses& losses = fates.losses.at(file);
      const bool is_replaced = !key.empty() && i < come.size();
      (is_replaced ? losses.replaced : losses.deleted).Add(gone[i].row);
      if (!is_replaced) continue;
      fates.updating[come[i].row] = true;
      if (losses.file.first_row_id) losses.heirs.emplace_back(uint64_t{gone[i].row}, uint64_t{come[i].row});
    }
  });
  return fates;
}

}  // namespace lakefeed
