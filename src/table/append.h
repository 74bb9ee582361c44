#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/parquet/parquet_writer.h"
#include "storage/object_store.h"
#include "table/partition.h"

namespace lakefeed {

struct DataFile;
struct TableEdit;

// A closed data file that no commit names yet. Plain values, so that it can cross processes.
struct PendingFile {
  std::string key;
  int64_t bytes = 0;
  int64_t rows = 0;
  std::string entry;  // what the table's metadata will say of it, in that format's terms
};

using CommitProperties = std::map<std::string, std::string>;
using PropertiesTest = std::function<bool(const CommitProperties&)>;

// A number that a commit stores for one writer, on the condition that the last one is still there.
struct MarkerChange {
  std::string writer;
  std::optional<int64_t> expected;
  int64_t next = 0;
  // The writer accepts the table as it is, whatever became of its earlier commits.
  bool accepts_history = false;
  // Starts the name of any metadata file that is written before the commit.
  std::string file_prefix;
  // For other programs to read, where the format has a place: Hudi's extraMetadata.
  CommitProperties properties = {};
};

// A commit whose outcome stays unknown throws kUnavailable instead.
enum class CommitOutcome {
  kLanded,
  kLost,      // the writer's marker is not the expected one
  kOutdated,  // the schema, the settings or the rows that it read changed, or its files were vacuumed: write again
};

enum class Operation : uint8_t {
  kAppend,
  kUpsert,
  kOverwrite,
  kCompact,
  kCompactOften,  // between the batches of a pipeline, so it must not let the format's history pile up
};

inline bool ChangesRows(Operation operation) { return operation < Operation::kCompact; }

struct TableSettings {
  std::vector<PartitionField> partition_by;       // if empty, an existing table's own
  std::map<std::string, std::string> properties;  // set when the table is created
  std::vector<std::string> key;                   // the columns that name a row, where the format stores that
  std::vector<std::string> ordering;              // and those that say which of two rows is newer
  std::map<std::string, std::string> records;     // properties that every commit sets, where they differ
  bool takes_upserts = false;
  bool is_compacted_often = false;
  Operation operation = Operation::kAppend;  // of the commit in hand
  uint64_t seed = 0;                         // unless 0, appends with the same one make up the same names for columns
};

// What a table asks of a value beyond its type. Other engines refuse to rewrite a file with a row that breaks it.
struct Constraint {
  std::vector<size_t> path;  // to the field, through structs, lists and maps
  // The most characters of text. Without it, neither the field nor a struct around it may be null.
  std::optional<int64_t> characters_max = {};
};

// How incoming rows become data files.
struct WriteLayout {
  Schema schema;  // of the table after the commit; each field's key() is its incoming name
  std::vector<DerivedColumn> derived;
  size_t hidden_columns = 0;  // the last in `schema`; they are derived only to partition by
  std::vector<size_t> partition_columns;
  std::vector<size_t> stored_columns;
  Schema file_schema;  // the format's own columns, then the stored ones, under the names and ids that files use
  NarrowDecimals decimals = NarrowDecimals::kIntegers;
  std::string folder = {};  // empty, or ending in '/'; the partitions lie below it
  std::vector<Constraint> constraints = {};
  // Two more columns follow the hidden ones: a row's id, and the number of the commit that last changed it.
  bool has_lineage = false;
};

// With those two columns, if they are given.
WriteLayout WithLineage(WriteLayout layout, const std::vector<Field>& columns);

// What a table itself says of upserts.
struct UpsertTerms {
  std::vector<std::string> key = {};
  std::vector<std::string> ordering = {};
  bool orders_against_table = true;        // and not only within a batch
  std::vector<std::string> no_empty = {};  // the columns in which a key cannot be empty text
  bool marks_deleted_rows = false;         // or else their files must be rewritten
  bool is_key_within_partition = false;    // the same key in another partition names another row
  std::string delete_flag = {};            // a column that deletes the key where it is true
};

// A data file on its way into a table. One thread at a time.
struct NewFile {
  std::string key;
  std::unique_ptr<Upload> upload;
  // If set, puts the format's own columns before the stored ones. They last until the thread's next call.
  std::function<RowBatch(const RowBatch&)> add_own_columns = nullptr;
  ParquetWriter::FooterMaker make_footer = nullptr;
  // If set, gives the rows that the file starts with, in its own columns. Each batch lasts until the next.
  BatchStream first_rows = nullptr;
};

// One commit of new files, planned against one version of a table. Const methods are thread-safe.
class TableAppend {
 public:
  virtual ~TableAppend() = default;

  virtual const WriteLayout& layout() const = 0;
  // For rows that move from the table's own files to new ones. Its columns have the names that TableReader::Read gives.
  virtual const WriteLayout& moved_layout() const { return layout(); }
  // Null unless an upsert must write a change feed. Its last column is the type of each change.
  virtual const WriteLayout* feed_layout() const { return nullptr; }
  // Throws kConfig if the table cannot take upserts.
  virtual UpsertTerms upsert_terms() const = 0;
  // Where data files go.
  virtual ObjectStore& store() const = 0;
  // Empty, or ending in '/'. Throws kData for a value that the format cannot hold.
  virtual std::string FolderOf(const std::vector<Scalar>& partition) const = 0;
  // Takes the name that is offered, unless the format has its own; OwnFileNames::MarkerInName then reads that.
  // `serial` tells the files of one append apart. Not for two threads at once.
  virtual NewFile StartFile(const std::string& folder, const std::string& name, int /*serial*/,
                            const MarkerChange& /*marker*/) {
    return {folder + name, store().StartUpload(folder + name)};
  }
  // The same for moved rows, which start with those of `from`.
  virtual NewFile StartSuccessor(const DataFile& /*from*/, const std::string& folder, const std::string& name,
                                 int serial, const MarkerChange& marker) {
    return StartFile(folder, name, serial, marker);
  }
  // If so, the files that are moved together must give one file, however large.
  virtual bool has_one_successor() const { return false; }
  virtual PendingFile Describe(std::string key, int64_t bytes, const std::vector<Scalar>& partition,
                               const ColumnStats& stats) const = 0;
  // The same for a file of rows that come from `from`, or from files of its partition.
  virtual PendingFile DescribeSuccessor(const DataFile& /*from*/, std::string key, int64_t bytes,
                                        const std::vector<Scalar>& partition, const ColumnStats& stats) const {
    return Describe(std::move(key), bytes, partition, stats);
  }

  // Makes the files, the edit, any new columns and the marker visible at once, retrying past other writers'
  // commits. Creates the table if there was none. Deletes no data file that a commit may yet name.
  virtual CommitOutcome Commit(const std::vector<PendingFile>& files, const TableEdit& edit,
                               const MarkerChange& marker) = 0;
  // For an append that will not come to Commit: removes what it wrote beside data files.
  virtual void Abandon() {}

  // The files of a plain append may be written by tasks in other processes, each with an append of its own.
  // This is equal where the files of one append suit another with the same layout.
  virtual std::string Rules() const = 0;
  // Does what must come before any task's file, and gives what the other appends join by.
  virtual std::string Share(const MarkerChange& /*marker*/) { return ""; }
  // Comes before all else. Each try at a task has a tag of its own, and the append that commits has none.
  virtual void Join(const std::string& /*ticket*/, const MarkerChange& /*marker*/, std::optional<uint32_t> /*tag*/) {}
};

}  // namespace lakefeed
