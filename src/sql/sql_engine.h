#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "format/batch.h"
#include "storage/runtime.h"

namespace lakefeed {

struct TableSnapshot;

// DuckDB, in memory, in UTC, and with no downloads. One thread at a time.
class SqlEngine {
 public:
  // Takes the result's columns, and gives what takes its rows.
  using ResultSink = std::function<BatchConsumer(const Schema&)>;

  explicit SqlEngine(const Runtime& runtime);
  ~SqlEngine();

  void AddTable(const std::string& name, std::shared_ptr<const TableSnapshot> snapshot);

  // Runs the statements in turn, and streams the rows of the last. A column of a type that we lack comes as
  // text. Throws kConfig for SQL that is wrong, kData where it fails on the data, and what a scan throws.
  void Run(const std::string& sql, const ResultSink& sink);

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

}  // namespace lakefeed
