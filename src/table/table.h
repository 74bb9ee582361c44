#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/column_stats.h"
#include "storage/runtime.h"
#include "table/partition.h"

namespace lakefeed {

// A closed data file that no commit names yet. Plain values, so that it can cross processes.
struct PendingFile {
  std::string key;
  int64_t bytes = 0;
  int64_t rows = 0;
  std::string entry;  // what the table's metadata will say of it, in that format's terms
};

// A number that a commit stores for one writer, on the condition that the last one is still there.
struct MarkerChange {
  std::string writer;
  std::optional<int64_t> expected;
  int64_t next = 0;
  // The writer accepts the table as it is, whatever became of its earlier commits.
  bool accepts_history = false;
};

// A commit whose outcome stays unknown throws kUnavailable instead.
enum class CommitOutcome {
  kLanded,
  kLost,      // the writer's marker is not the expected one
  kOutdated,  // the schema or settings changed, or the files were vacuumed: write the rows again
};

struct TableSettings {
  std::vector<PartitionField> partition_by;       // if empty, an existing table's own
  std::map<std::string, std::string> properties;  // set when the table is created
};

// How incoming rows become data files.
struct WriteLayout {
  Schema schema;  // of the table after the commit; each field's key() is its incoming name
  std::vector<DerivedColumn> derived;
  std::vector<size_t> partition_columns;
  std::vector<size_t> stored_columns;
  Schema file_schema;  // the stored columns, under the names and ids that files use
};

// One append, planned against one version of a table. Const methods are thread-safe.
class TableAppend {
 public:
  virtual ~TableAppend() = default;

  virtual const WriteLayout& layout() const = 0;
  // Empty, or ending in '/'. Throws kData for a value that the format cannot hold.
  virtual std::string FolderOf(const std::vector<Scalar>& partition) const = 0;
  virtual PendingFile Describe(std::string key, int64_t bytes, const std::vector<Scalar>& partition,
                               const ColumnStats& stats) const = 0;

  // Makes the files, any new columns and the marker visible at once, retrying past other writers'
  // commits. Creates the table if there was none. Never deletes a file.
  virtual CommitOutcome Commit(const std::vector<PendingFile>& files, const MarkerChange& marker) = 0;
};

// A lakehouse table, which need not exist yet. One thread at a time.
class Table {
 public:
  virtual ~Table() = default;

  // The other methods answer as of the last Refresh or commit.
  virtual void Refresh() = 0;
  // -1 if there is no table.
  virtual int64_t version() const = 0;
  // The columns that a writer supplies, under their incoming names.
  virtual Schema InputSchema() const = 0;
  virtual std::optional<int64_t> MarkerOf(const std::string& writer) const = 0;
  // Says so if a commit of the writer was overwritten, or its last one undone. That one came after `base_version`.
  virtual std::optional<std::string> FindUndoneCommit(const std::string& writer, int64_t base_version) = 0;

  // Throws kConfig if the rows or settings do not suit the table, or it needs a feature that we lack.
  virtual std::unique_ptr<TableAppend> PlanAppend(const Schema& incoming, const TableSettings& settings) = 0;
  // Keeps the metadata quick to read. Changes no rows, and may fail without harm.
  virtual void TendMetadata() = 0;
  // Visits the key of each data file that the table holds or has lately removed. Refreshes.
  virtual void VisitFiles(const std::function<void(std::string_view key, bool is_live)>& visit) = 0;
};

// `format` may be empty: what is there, else Delta. Throws kConfig for one that this version lacks.
std::unique_ptr<Table> OpenTable(std::shared_ptr<ObjectStore> store, std::string_view format, const Runtime& runtime);

// The format of the table that has this file or folder at its root, or empty.
std::string_view TableFormatMarkedBy(std::string_view key);

}  // namespace lakefeed
