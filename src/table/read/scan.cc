#include "table/read/scan.h"

#include <algorithm>

#include "table/arrival.h"
#include "table/read/live_file_reader.h"

namespace lakefeed {
namespace {

constexpr int64_t kPartBytes = 32 * kMiB;
constexpr int64_t kPartsPerFileMax = 64;

}  // namespace

class TableScan::PartReader {
 public:
  PartReader(const TableScan& scan, const Part& part)
      : scan_(scan),
        file_(static_cast<int64_t>(part.file)),
        reader_(scan.files_[part.file], scan.schema_, *scan.snapshot_),
        next_group_(static_cast<int>(reader_.groups() * part.index / part.count)),
        end_group_(static_cast<int>(reader_.groups() * (part.index + 1) / part.count)) {}

  RowBatch Next() {
    for (;;) {
      PlacedRows read = reader_.Next();
      if (!read.rows && !SeekNextGroup()) return nullptr;
      if (read.rows && scan_.arrivals_at_) read.rows = WithArrivals(read, *scan_.arrivals_at_);
      if (RowBatch rows = read.rows ? read.Live() : nullptr; rows && LengthOf(rows) > 0) return rows;
    }
  }

 private:
  RowBatch WithArrivals(const PlacedRows& read, size_t place) const {
    std::vector<Array> columns(scan_.columns_.size());
    for (size_t i = 0; i < columns.size(); ++i) columns[i] = ChildOf(read.rows, i);
    columns.insert(columns.begin() + static_cast<int64_t>(place), ArrivalsIn(file_, read.first, LengthOf(read.rows)));
    return MakeBatch(std::move(columns), LengthOf(read.rows));
  }

  bool SeekNextGroup() {
    while (next_group_ < end_group_) {
      const int group = next_group_++;
      const auto may_hold = [&](const Filter& test) {
        const auto read = std::ranges::find(scan_.columns_, test.column);
        return read == scan_.columns_.end() || test.MayHoldIn(reader_.RangeIn(group, read - scan_.columns_.begin()));
      };
      if (!scan_.filter_.MayHold(may_hold)) continue;
      reader_.Seek(group);
      return true;
    }
    return false;
  }

  const TableScan& scan_;
  const int64_t file_;
  LiveFileReader reader_;
  int next_group_;
  int end_group_;
};

TableScan::TableScan(std::shared_ptr<const TableSnapshot> snapshot, std::vector<size_t> columns, Filter filter)
    : snapshot_(std::move(snapshot)), columns_(std::move(columns)), filter_(std::move(filter)) {
  if (const auto past = std::ranges::find(columns_, snapshot_->schema.fields.size()); past != columns_.end()) {
    arrivals_at_ = past - columns_.begin();
    columns_.erase(past);
  }
  for (const size_t column : columns_) {
    const Field& field = schema_.fields.emplace_back(snapshot_->schema.fields[column]);
    if (const auto lacking = snapshot_->unreadable.find(column); lacking != snapshot_->unreadable.end()) {
      throw Error(ErrorKind::kConfig, "the column '{}' needs {}, which lakefeed cannot read; leave the column out",
                  field.name, lacking->second);
    }
  }
  files_ = snapshot_->plan_files(filter_);
  for (size_t file = 0; file < files_.size(); ++file) {
    const int64_t count =
        files_[file].merged_rows ? 1 : std::clamp<int64_t>(files_[file].bytes / kPartBytes, 1, kPartsPerFileMax);
    for (int64_t index = 0; index < count; ++index) parts_.push_back({file, index, count});
    bytes_ += files_[file].bytes;
  }
}

BatchStream TableScan::Read(size_t part) const {
  return [this, part, stream = BatchStream()]() mutable {
    const DataFile& file = files_[parts_[part].file];
    RowBatch rows;
    snapshot_->access->Decoding(file.path, [&] {
      if (!stream) stream = [reader = std::make_shared<PartReader>(*this, parts_[part])] { return reader->Next(); };
      rows = stream();
    });
    return rows;
  };
}

}  // namespace lakefeed
