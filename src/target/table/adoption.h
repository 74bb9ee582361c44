#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "storage/range_cache.h"
#include "target/target_config.h"

namespace lakefeed {

struct FieldNaming;

// Receipts, by key among the table's data files.
struct KnownFiles {
  std::set<std::string> named;
  std::map<std::string, int64_t> appended_ms;
  bool is_whole = true;
};

// Prepares Parquet files that another program has put among a table's data files for a commit. Writes nothing.
// Open it after the Target that commits them was last refreshed, so that a later change of rules outdates that commit.
class Adoption {
 public:
  // Throws kConfig if the table cannot take such files. `config` must outlive it.
  Adoption(const TargetConfig& config, const Runtime& runtime);

  // -1 if there is no table.
  int64_t version() const { return table_->version(); }
  ObjectStore& store() const { return *store_; }
  // Refreshes.
  KnownFiles KnownSince(int64_t time_ms);

  // For Target::Begin. Empty if the table exists; otherwise the declared columns, or those of the first file seen.
  const Schema& new_columns() const { return new_columns_; }
  // Both throw kData if the file is damaged or does not suit the table. This one reads only the footer.
  void Check(const std::string& key, const OpenObject& file);
  // Reads all rows, since a footer tells neither a file's partition nor whether it holds NaN.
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
