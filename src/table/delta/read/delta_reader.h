#pragma once

#include <memory>

#include "table/delta/delta_log.h"
#include "table/snapshot.h"

namespace lakefeed::delta {

// The rows in an action's file, deleted ones too; -1 if its statistics do not say.
int64_t RowCountOf(const Json& action);

// Turns a log's actions into files to be read under the columns of one version. Const methods are thread-safe.
class FileMaker {
 public:
  // Throws kConfig, naming it, for a feature that we cannot read.
  FileMaker(const DeltaLog& log, std::shared_ptr<FileAccess> access);

  // It has no files.
  const TableSnapshot& shape() const { return shape_; }
  bool is_partitioned() const { return !partition_columns_.empty(); }

  // For an `add`, a `remove` or a `cdc`. The file of an earlier version may have been partitioned otherwise.
  DataFile Of(const Json& action, bool is_earlier) const;
  // The files of the version that `log` has just loaded, which is no later than ours.
  std::vector<DataFile> Live(const DeltaLog& log, const Filter& filter) const;

 private:
  const Json* StoredValue(const Json& values, size_t column) const;
  Scalar PartitionValue(const Json& stored, size_t column) const;

  DeltaLog empty_log_;  // of the table's store, which the shape's access keeps open
  int64_t version_;
  TableSnapshot shape_;
  std::vector<std::string> stored_names_;
  std::vector<size_t> partition_columns_;
};

// The version that `log` has just loaded. Throws as FileMaker.
std::shared_ptr<const TableSnapshot> ReadSnapshot(const DeltaLog& log, const std::shared_ptr<FileAccess>& access);

}  // namespace lakefeed::delta
