#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "pipeline/run/source_set.h"
#include "sql/plan/arrival_script.h"
#include "sql/sql_script.h"

namespace lakefeed {

// Gives a batch's SQL the names that it reads: each source's new rows, `snapshot.`, `previous.` and the target.
class SqlTables {
 public:
  // `config` and `engine` must outlive this object.
  SqlTables(const PipelineConfig& config, SqlEngine& engine);

  // Adds a source's new rows, and its `previous.` and `snapshot.` tables if the SQL reads them. `index` is the source's
  // place in the pipeline.
  void AddSource(size_t index, const Input& input, const Relation& new_rows);
  // Adds empty tables for a source that is skipped, with the columns that it last had.
  void AddFailedSource(size_t index, const Inputs& all);
  // Adds `previous.target`, if the SQL reads it; with `is_emptied`, it has no rows. Throws kConfig if the target is
  // plain files, or its columns are unknown.
  void AddTarget(Target& target, const TargetConfig& config, bool is_emptied);

  // The whole SQL to run. Call it after all tables were added.
  std::string Sql() const;
  // For an upsert, in place of Sql: runs all statements but the last, and returns the last query, rewritten to give the
  // arrivals of its rows.
  ArrivalScript::Query PrepareWithArrivals();

 private:
  using Rows = ArrivalScript::Rows;

  // Gives the relation as the SQL sees it.
  Relation Add(const SqlName& name, Relation relation);
  void AddOfSource(size_t index, Rows rows, Relation relation);

  const PipelineConfig& config_;
  const SqlScript& script_;
  SqlEngine& engine_;
  std::map<SqlName, std::vector<std::string>> not_in_stars_;
  ArrivalScript arrivals_;
};

}  // namespace lakefeed
