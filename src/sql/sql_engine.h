#pragma once

#include <compare>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "storage/runtime.h"
#include "table/relation.h"

namespace lakefeed {

struct SqlName {
  std::string schema = {};  // empty for the default one
  std::string table;
  auto operator<=>(const SqlName&) const = default;
};

// DuckDB refused a statement, or failed on its data. What a scan or a sink throws is not this.
class SqlError : public Error {
 public:
  // What went wrong, where a caller acts on that. DuckDB's C interface tells it only in words, which the engine reads
  // once.
  enum class Cause : uint8_t {
    kOther,
    kUnboundName,  // no such column or function, or none that takes these types
    kInterrupted,  // by the failure of another thread
    kShortage,     // of disk space or file descriptors, which may pass
  };

  SqlError(const Error& error, Cause cause) : Error(error), cause_(cause) {}

  Cause cause() const { return cause_; }
  // The same failure with another message.
  SqlError Reworded(const std::string& message) const { return {Error(kind(), "{}", message.c_str()), cause_}; }

  // For SQL that is not as the user wrote it.
  std::string WithoutQuotedLine() const {
    const std::string_view message = what();
    return std::string(message.substr(0, message.find("\n\nLINE")));
  }

 private:
  Cause cause_;
};

struct SqlOptions {
  int64_t memory_bytes = 0;  // past which it spills to disk; 0 leaves that to DuckDB
  int threads = 1;
  TypeKind hugeint_type = TypeKind::kDecimal;  // what a result's 128-bit integers become; or kInt64
};

// The columns of a query's result.
struct SqlColumns {
  std::vector<std::string> names;
  std::vector<Type> types;  // as Run would give them
};

// Calls `visit` with each object of a tree, after those inside it.
void VisitTree(Json& tree, const std::function<void(Json&)>& visit);

// DuckDB, in memory, in UTC, and with no downloads. A stop request interrupts it. One thread at a time.
class SqlEngine {
 public:
  // Takes the result's columns, and gives what takes its rows. Each batch owns its memory.
  using ResultSink = std::function<BatchConsumer(const Schema&)>;

  SqlEngine(const SqlOptions& options, const Runtime& runtime);
  ~SqlEngine();

  // Without its hidden columns.
  void AddTable(const SqlName& name, Relation relation);

  // Runs the statements in turn, and streams the rows of the last. A column of a type that we lack comes as
  // text. Throws SqlError of the kind kConfig for SQL that is wrong, and kData where it fails on the data.
  void Run(const std::string& sql, const ResultSink& sink);
  // The same for SQL that ends in a query. Its rows come in no order, on the threads that made them.
  void RunInParallel(const std::string& sql, const ResultSink& sink);

  // Runs statements for what they do. Throws as Run.
  void Execute(const std::string& sql);
  // Binds a query, and reads no row. Nothing if it does not bind.
  std::optional<SqlColumns> Describe(const std::string& query);
  // From now on one thread runs the SQL, so that rows pass through filters and projections in the order of their scan.
  void KeepInputOrder();

  // Why the SQL cannot be run on each part of the table `rows` apart, as row_wise.h words it; empty if it can. Reads no
  // row, and throws as Run.
  std::string ObstacleToSplitting(const std::string& sql, const SqlName& rows);

  // Where DuckDB's parser ends its statements. Throws as Run.
  std::vector<std::string> Split(const std::string& sql);
  // Between a query and the tree that json_serialize_sql gives. Null for any other statement, and for a PIVOT.
  Json TreeOf(const std::string& query);
  std::string TextOf(Json tree);

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

}  // namespace lakefeed
