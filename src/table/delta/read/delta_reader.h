#pragma once

#include <memory>

#include "table/delta/delta_log.h"
#include "table/snapshot.h"

namespace lakefeed::delta {

// The number of rows in an action's file, including deleted ones; -1 if its statistics do not say.
int64_t RowCountOf(const Json& action);

// Turns a log's actions into files to be read under the columns of one version. Const methods are thread-safe.
class FileMaker {
 public:
  // Takes the columns of the version that `log` has loaded. Throws kConfig, naming the feature, if the table has one
  // that lakefeed cannot read.
  FileMaker(const DeltaLog& log, std::shared_ptr<FileAccess> access);

  // The version's schema and field naming, as a snapshot that has no `plan_files`.
  const TableSnapshot& shape() const { return shape_; }
  bool is_partitioned() const { return !partition_columns_.empty(); }

  // The file that an `add`, a `remove` or a `cdc` action names. `is_earlier` says that the action comes from an earlier
  // version, which may have been partitioned differently.
  DataFile Of(const Json& action, bool is_earlier) const;
  // The live files that may hold rows that meet `filter`, sorted by path. `log` must have just been loaded, at a
  // version no later than this object's.
  std::vector<DataFile> Live(const DeltaLog& log, const Filter& filter) const;

 private:
  const Json* StoredValue(const Json& values, size_t column) const;
  Scalar PartitionValue(const Json& stored, size_t column) const;

  DeltaLog empty_log_;  // never loaded; only resolves paths in the table's store, which shape_.access keeps open
  int64_t version_;
  TableSnapshot shape_;
  std::vector<std::string> stored_names_;
  std::vector<size_t> partition_columns_;
};

// The snapshot of the version that `log` has just loaded. Throws kConfig, naming the feature, if the table has one that
// lakefeed cannot read.
std::shared_ptr<const TableSnapshot> ReadSnapshot(const DeltaLog& log, const std::shared_ptr<FileAccess>& access);

}  // namespace lakefeed::delta
