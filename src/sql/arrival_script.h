#pragma once

#include <string>
#include <vector>

#include "sql/arrival_query.h"
#include "sql/sql_script.h"

namespace lakefeed {

// Makes the SQL of an upsert give each row's arrival (table/arrival.h) after its columns, so that it can run on all
// threads. Rows whose arrival cannot be carried, as through a recursive query, have none, and the upsert then refuses
// to choose between them.
class ArrivalScript {
 public:
  // Which rows of a source a name stands for.
  enum class Rows : uint8_t { kNew, kPrevious, kSnapshot };

  struct Query {
    std::string sql;
    size_t arrival_columns = 0;
  };

  // `key` has the names of the target's key. `engine` must outlive it.
  ArrivalScript(SqlEngine& engine, std::vector<std::string> key) : engine_(engine), tracer_(engine, std::move(key)) {}

  // For a table that the engine has under this name.
  void AddTable(const SqlName& name, Relation relation, size_t source, Rows rows);

  // Runs all statements but the last, and gives what to run in its place. `sorting` is kNothing unless the last has
  // ORDER BY. Puts the engine on one thread if a result rests on the order of rows in a way that arrivals do not
  // settle. Throws as SqlEngine::Run.
  Query Prepare(const std::vector<SqlStatement>& statements, Sorting sorting);

 private:
  SqlName NewTwinName() { return {"lakefeed_twins", tracer_.NewName()}; }
  void Create(const SqlStatement& statement, bool may_trace);
  void HeedInputOrder(const Json& tree, const std::string& text);

  SqlEngine& engine_;
  QueryTracer tracer_;
  Twins twins_;
};

}  // namespace lakefeed
