#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "storage/range_cache.h"
#include "target/target_config.h"

namespace lakefeed {

struct FieldNaming;

// What a table's history tells of its data files: its Receipts, with each path made a key in Adoption::store().
struct KnownFiles {
  std::set<std::string> named;
  std::map<std::string, int64_t> appended_ms;
  bool is_whole = true;
};

// Prepares Parquet files that another program has put among a table's data files for a commit. Writes nothing. Make an
// Adoption after the Target that commits the files was last refreshed, so that any later change of the table's rules
// for files makes that commit outdated.
class Adoption {
 public:
  // Throws kConfig if the table cannot take such files. `config` must outlive the Adoption.
  Adoption(const TargetConfig& config, const Runtime& runtime);

  // The table's version; -1 if there is no table.
  int64_t version() const { return table_->version(); }
  // The store of the table's data files, which all keys here are relative to.
  ObjectStore& store() const { return *store_; }
  // Refreshes the table, and returns what its history since `time_ms` tells of files.
  KnownFiles KnownSince(int64_t time_ms);

  // The schema to pass to Target::Begin. Empty if the table exists; otherwise the declared columns, or those of the
  // first file seen.
  const Schema& new_columns() const { return new_columns_; }
  // Reads a file's footer, and throws kData if the file is damaged or does not suit the table.
  void Check(const std::string& key, const OpenObject& file);
  // Describes a file for the commit. Reads all rows, since a footer tells neither a file's partition nor whether it
  // holds NaN. Throws kData if the file is damaged or does not suit the table.
  PendingFile Describe(const std::string& key, const OpenObject& file);

 private:
  void Plan(const OpenObject& first);
  void Reading(const std::string& key, const std::function<void()>& work) const;

  const TargetConfig& config_;
  std::unique_ptr<Table> table_;
  std::shared_ptr<ObjectStore> store_;
  bool is_new_;
  Schema new_columns_;
  std::shared_ptr<const FieldNaming> naming_;  // where columns have ids
  std::unique_ptr<TableAppend> append_;
};

}  // namespace lakefeed
