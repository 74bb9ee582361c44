#pragma once

#include <memory>
#include <string>
#include <vector>

#include "source/table/table_config.h"
#include "table/row_diff.h"

namespace lakefeed {

inline constexpr std::string_view kCommitVersionColumn = "_commit_version";

// Collects the rows that a table's commits deliver, under a source's `changes`.
class TableChanges {
 public:
  // `config` and `runtime` must outlive it. Throws kConfig for a `key` that the table lacks.
  TableChanges(std::shared_ptr<const TableSnapshot> table, const TableSourceConfig& config, const Runtime& runtime);

  // False, adding nothing, if it updates or deletes rows and the policy is to fail.
  [[nodiscard]] bool Add(const TableCommit& commit);
  void AddFiles(std::vector<DataFile> files, ChangeType type, int64_t version);

  // The table's columns, then the change type and the commit's version, unless it has its own of those names.
  std::shared_ptr<const TableSnapshot> Rows() const;
  // The columns of Rows() that a query gets only by naming them.
  const std::vector<std::string>& hidden() const { return hidden_; }
  // Of commits whose changes were skipped.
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
