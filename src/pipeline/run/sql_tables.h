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
  // Both must outlive it.
  SqlTables(const PipelineConfig& config, SqlEngine& engine);

  // `index` is the source's place in the pipeline.
  void AddSource(size_t index, const Input& input, const Relation& new_rows);
  // All its names are empty, with the columns that it last had.
  void AddFailedSource(size_t index, const Inputs& all);
  // Throws kConfig if the SQL reads a target whose columns are unknown.
  void AddTarget(Target& target, const TargetConfig& config, bool is_emptied);

  // These two follow all tables. The first gives the whole SQL.
  std::string Sql() const;
  // For an upsert: runs all statements but the last, and gives the query with the arrivals of its rows.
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
