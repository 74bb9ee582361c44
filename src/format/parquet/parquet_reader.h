#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "format/batch.h"
#include "format/filter.h"
#include "storage/object_store.h"

namespace lakefeed {

// The calendar in which a file counts old dates. Spark's legacy (hybrid) calendar is Julian before 1582, and before
// 1900 it also gives time zones other offsets. kHybridInUtc says that the writer's zone was UTC.
enum class Calendar : uint8_t { kProleptic, kHybridInUtc, kHybrid };

// Reads a Parquet file of any writer into lakefeed's types: unsigned integers widen, and decimals past 38 digits become
// text. Columns that can hold only nulls are left out. Throws DamagedFile, and what the store throws. One thread at a
// time.
class ParquetReader {
 public:
  struct Options {
    // If set, only the columns that pass are read.
    std::function<bool(const Field&)> wanted;
    // Keeps field ids, nanoseconds, times of day and fixed lengths. Otherwise types take their CommonFormOf.
    bool exact = false;
  };

  // Reads the footer of an object of `size` bytes. Throws TruncatedFile if it has none.
  ParquetReader(std::shared_ptr<ObjectReader> object, int64_t size, const Options& options);
  ParquetReader(std::shared_ptr<ObjectReader> object, int64_t size) : ParquetReader(std::move(object), size, {}) {}
  ParquetReader(ParquetReader&&) noexcept;
  ~ParquetReader();

  const Schema& schema() const;
  int row_groups() const;
  int64_t RowsIn(int row_group) const;
  int64_t StoredBytesIn(int row_group) const;
  // The end of the file, which was read to find the footer.
  std::string_view tail() const;

  // Whether any column of the file, wanted or not, has a field id.
  bool has_field_ids() const;
  Calendar calendar() const;
  // What the footer says of the values of a column of schema() in one row group. Bounds are given only where they are
  // surely of the column's type.
  ValueRange RangeIn(int row_group, size_t column) const;

  // Streams a row group in batches of about `batch_bytes`. The stream must end, or be dropped, before another is
  // opened, and must not outlive the reader.
  BatchStream Stream(int row_group, int64_t batch_bytes);
  // Passes a whole row group to `consumer`, in batches of about `batch_bytes`.
  void Read(int row_group, int64_t batch_bytes, const BatchConsumer& consumer);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lakefeed
