#pragma once

#include <string>
#include <vector>

#include "sql/duckdb/duckdb_api.h"
#include "sql/duckdb/first_failure.h"
#include "table/relation.h"

namespace lakefeed::duck {

// The table function through which SQL reads relations. Its one argument is an index into `inputs`. Before a relation's
// columns it has a stand-in column that holds nothing, because DuckDB asks for the first column when it needs none, as
// for count(*).
class ScanFunction {
 public:
  static constexpr const char* kName = "lakefeed_scan";

  // The name of the stand-in column, chosen to differ from every column of `schema`.
  static std::string StandInName(const Schema& schema);

  struct Input {
    Relation relation;
    Filter filter = {};  // for the scans that start from now on
  };

  // Registers the function with a connection; a scan uses at most `threads` threads. This object and `failure` must
  // outlive all statements of the connection.
  void Register(Connection* connection, int threads, FirstFailure& failure);
  // Names the connection whose statements call the function from now on.
  void Use(Connection* connection) { connection_ = connection; }

  std::vector<Input> inputs;

 private:
  struct Scan;
  struct Worker;

  static void Bind(BindInfo* info);
  static void StartScan(InitInfo* info);
  static void StartWorker(InitInfo* info);
  static void Produce(FunctionInfo* info, Chunk* out);

  Connection* connection_ = nullptr;
  int threads_ = 1;
  FirstFailure* failure_ = nullptr;
};

}  // namespace lakefeed::duck
