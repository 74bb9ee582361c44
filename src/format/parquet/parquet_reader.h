#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "format/batch.h"
#include "storage/object_store.h"

namespace lakefeed {

// Reads a Parquet file of any writer into our types: unsigned integers widen, timestamps become
// microseconds, and times of day and decimals past 38 digits become text. Columns that can hold only
// nulls are left out. Throws DamagedFile, and what the store throws. One thread at a time.
class ParquetReader {
 public:
  using ColumnFilter = std::function<bool(std::string_view name)>;

  // Reads only the columns that pass `wanted`, if it is set.
  ParquetReader(std::shared_ptr<ObjectReader> object, int64_t size, const ColumnFilter& wanted = {});
  ParquetReader(ParquetReader&&) noexcept;
  ~ParquetReader();

  const Schema& schema() const;
  int row_groups() const;
  int64_t RowsIn(int row_group) const;
  int64_t StoredBytesIn(int row_group) const;
  // The end of the file, which was read to find the footer.
  std::string_view tail() const;

  // Delivers batches of about `batch_bytes`.
  void Read(int row_group, int64_t batch_bytes, const BatchConsumer& consumer);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lakefeed
