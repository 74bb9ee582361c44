#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "pipeline/source_set.h"
#include "sql/sql_script.h"

namespace lakefeed {

// Gives a batch's SQL the names that it reads: each source's new rows, `snapshot.`, `previous.` and the target.
class SqlTables {
 public:
  // Both must outlive it.
  SqlTables(const SqlScript& script, SqlEngine& engine) : script_(script), engine_(engine) {}

  void AddSource(const Input& input, const Relation& new_rows);
  // All its names are empty, with the columns that it last had.
  void AddFailedSource(const Input& input, const Inputs& all);
  // Throws kConfig if the SQL reads a target whose columns are unknown.
  void AddTarget(Target& target, const TargetConfig& config, bool is_emptied);

  // After all tables.
  std::string Sql(bool keeps_order) const {
    return script_.Text(not_in_stars_, keeps_order ? new_rows_ : std::set<SqlName>(), engine_);
  }

 private:
  void Add(const SqlName& name, Relation relation);

  const SqlScript& script_;
  SqlEngine& engine_;
  std::map<SqlName, std::vector<std::string>> not_in_stars_;
  std::set<SqlName> new_rows_;
};

}  // namespace lakefeed
