#include "table/scan.h"

#include <algorithm>

namespace lakefeed {
namespace {

constexpr int64_t kPartBytes = 32 * kMiB;
constexpr int64_t kPartsPerFileMax = 64;

RowBatch Columns(const RowBatch& rows, size_t first, size_t count) {
  std::vector<Array> columns;
  columns.reserve(count);
  for (size_t i = first; i < first + count; ++i) columns.push_back(ChildOf(rows, i));
  return MakeBatch(std::move(columns), LengthOf(rows));
}

BatchStream MergedRowsOf(const DataFile& file, const Schema& wanted) {
  Schema varying = wanted;
  std::erase_if(varying.fields, [&](const Field& column) { return file.constants.contains(column.id); });
  if (varying.fields.size() == wanted.fields.size()) return file.merged_rows(wanted);
  return [&file, &wanted, stream = file.merged_rows(varying)]() -> RowBatch {
    const RowBatch rows = stream();
    if (!rows) return nullptr;
    std::vector<Array> columns;
    for (size_t next = 0; const Field& column : wanted.fields) {
      const auto constant = file.constants.find(column.id);
      columns.push_back(constant == file.constants.end() ? ChildOf(rows, next++)
                                                         : Repeat(column.type, constant->second, LengthOf(rows)));
    }
    return MakeBatch(std::move(columns), LengthOf(rows));
  };
}

}  // namespace

class TableScan::PartReader {
 public:
  PartReader(const TableScan& scan, const Part& part)
      : scan_(scan),
        file_(scan.files_[part.file]),
        wanted_(WithKeys(scan.schema_, file_)),
        reader_(scan.snapshot_->access->Open(file_.path), wanted_,
                file_.naming ? *file_.naming : scan.snapshot_->naming, file_.constants) {
    const int64_t groups = reader_.parquet().row_groups();
    next_group_ = static_cast<int>(groups * part.index / part.count);
    end_group_ = static_cast<int>(groups * (part.index + 1) / part.count);
    for (int group = 0; group < next_group_; ++group) position_ += reader_.parquet().RowsIn(group);
  }

  RowBatch Next() {
    while (stream_ || OpenNextGroup()) {
      const RowBatch read = stream_();
      if (!read) {
        stream_ = nullptr;
      } else if (RowBatch rows = WithoutDeleted(read); LengthOf(rows) > 0) {
        return rows;
      }
    }
    return nullptr;
  }

 private:
  // The keys of each set of deletes follow the scan's own columns.
  static Schema WithKeys(Schema schema, const DataFile& file) {
    for (const auto& deletes : file.key_deletes) schema.fields.append_range(deletes->key_schema().fields);
    return schema;
  }

  bool OpenNextGroup() {
    while (next_group_ < end_group_) {
      const int group = next_group_++;
      const auto may_hold = [&](const Filter& test) {
        const auto read = std::ranges::find(scan_.columns_, test.column);
        return read == scan_.columns_.end() || test.MayHoldIn(reader_.RangeIn(group, read - scan_.columns_.begin()));
      };
      if (scan_.filter_.MayHold(may_hold)) {
        stream_ = reader_.Stream(group);
        return true;
      }
      position_ += reader_.parquet().RowsIn(group);
    }
    return false;
  }

  RowBatch WithoutDeleted(const RowBatch& read) {
    const int64_t count = LengthOf(read);
    const int64_t first = std::exchange(position_, position_ + count);
    if (!file_.deleted_rows && file_.key_deletes.empty()) return read;
    std::vector<bool> deleted(count);
    if (file_.deleted_rows && !deleted_rows_) deleted_rows_ = file_.deleted_rows();
    if (deleted_rows_) deleted_rows_->Visit(first, first + count, [&](uint64_t row) { deleted[row - first] = true; });
    size_t column = scan_.columns_.size();
    for (const auto& deletes : file_.key_deletes) {
      const size_t keys = deletes->key_schema().fields.size();
      deletes->Mark(Columns(read, column, keys), file_.sequence, deleted);
      column += keys;
    }
    std::vector<int32_t> kept;
    for (int32_t row = 0; row < count; ++row) {
      if (!deleted[row]) kept.push_back(row);
    }
    const RowBatch rows = Columns(read, 0, scan_.columns_.size());
    return std::ssize(kept) == count ? rows : TakeRows(rows, kept);
  }

  const TableScan& scan_;
  const DataFile& file_;
  Schema wanted_;
  DataFileReader reader_;
  std::optional<RowSet> deleted_rows_;
  int next_group_;
  int end_group_;
  int64_t position_ = 0;  // in the file, of the next row
  BatchStream stream_;
};

TableScan::TableScan(std::shared_ptr<const TableSnapshot> snapshot, std::vector<size_t> columns, Filter filter)
    : snapshot_(std::move(snapshot)), columns_(std::move(columns)), filter_(std::move(filter)) {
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
      if (!stream && file.merged_rows) stream = MergedRowsOf(file, schema_);
      if (!stream) stream = [reader = std::make_shared<PartReader>(*this, parts_[part])] { return reader->Next(); };
      rows = stream();
    });
    return rows;
  };
}

}  // namespace lakefeed
