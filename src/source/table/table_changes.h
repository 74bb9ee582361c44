#pragma once

#include <memory>
#include <string>
#include <vector>

#include "source/table/table_config.h"
#include "table/row_diff.h"

namespace lakefeed {

// The column that holds the version of the commit that delivered a row.
inline constexpr std::string_view kCommitVersionColumn = "_commit_version";

// Collects the rows that a table's commits deliver, under a source's `changes`.
class TableChanges {
 public:
  // `config` and `runtime` must outlive this object. Throws kConfig for a `key` that the table lacks.
  TableChanges(std::shared_ptr<const TableSnapshot> table, const TableSourceConfig& config, const Runtime& runtime);

  // Adds the rows that a commit delivers. Returns false, and adds nothing, if the commit updates or deletes rows and
  // `changes` is fail.
  [[nodiscard]] bool Add(const TableCommit& commit);
  // Adds all rows of `files` as changes of one type, made by the commit `version`.
  void AddFiles(std::vector<DataFile> files, ChangeType type, int64_t version);

  // The collected rows. They have the table's columns, then the change type and the commit's version, unless the table
  // has its own columns of those names.
  std::shared_ptr<const TableSnapshot> Rows() const;
  // The columns of Rows() that a query gets only by naming them.
  const std::vector<std::string>& hidden() const { return hidden_; }
  // Warnings about the commits whose changes were skipped.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  bool AddFeed(const TableCommit& commit);
  bool HasRows(const DataFile& file) const;

  const std::shared_ptr<const TableSnapshot> table_;
  const std::shared_ptr<TableSnapshot> extended_;
  const TableSourceConfig& config_;
  const Runtime& runtime_;
  std::vector<size_t> key_;
  std::vector<DataFile> files_;
  std::vector<std::string> hidden_;
  std::vector<std::string> warnings_;
};

}  // namespace lakefeed
