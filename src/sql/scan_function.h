#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "sql/duckdb_api.h"
#include "table/snapshot.h"

namespace lakefeed::duck {

// The table function through which SQL reads snapshots. Its one argument is an index into `inputs`. Before a
// snapshot's columns it has one that holds nothing: DuckDB asks for the first when it needs none, as for count(*).
class ScanFunction {
 public:
  static constexpr const char* kName = "lakefeed_scan";

  static std::string StandInName(const Schema& schema);

  struct Input {
    std::shared_ptr<const TableSnapshot> snapshot;
    Filter filter;  // for the scans that start from now on
  };

  // It must outlive all statements of the connection.
  void Register(Connection* connection, int threads);

  // DuckDB turns a scan's exception into text; this throws the original, if there was one.
  void RethrowFailure();

  std::vector<Input> inputs;

 private:
  struct Scan;
  struct Worker;

  static void Bind(BindInfo* info);
  static void StartScan(InitInfo* info);
  static void StartWorker(InitInfo* info);
  static void Produce(FunctionInfo* info, Chunk* out);
  // Gives the message of what `work` threw, if anything.
  std::optional<std::string> Guarded(const std::function<void()>& work);

  Connection* connection_ = nullptr;
  int threads_ = 1;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace lakefeed::duck
