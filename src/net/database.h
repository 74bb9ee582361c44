#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lakefeed {

// A connection to SQLite or PostgreSQL, made on first use and again after a failure. One thread at a time.
class Database {
 public:
  struct Result {
    std::vector<std::string> columns;
    std::vector<std::map<std::string, std::string>> rows;  // by column; a null is empty
    int64_t changed_rows = 0;
    bool lacks_table = false;  // the statement did not run, because its table or the database's file is absent
  };

  virtual ~Database() = default;

  // Runs one statement, whose parameters are $1, $2 and so on, in a transaction of its own unless BEGIN has opened
  // one, which a failure may end. Only CREATE makes a database's file. Throws kConfig, or kUnavailable, after which
  // the statement may or may not have run.
  virtual Result Run(const std::string& statement, const std::vector<std::string>& parameters) = 0;
};

// Where a database is. `uri` is spelt as for SQLAlchemy or JDBC: sqlite:///relative, sqlite:////absolute,
// jdbc:sqlite:path, postgresql://..., postgresql+psycopg2://... or jdbc:postgresql://....
struct DatabaseAddress {
  std::string uri;
  std::string base_folder;  // where a relative path starts
  int64_t timeout_ms = 0;
};

// Returns the database at `address`, without connecting to it yet. Throws kConfig for a URI of an unknown form.
std::shared_ptr<Database> OpenDatabase(const DatabaseAddress& address);
std::unique_ptr<Database> OpenSqlite(std::string path, int64_t timeout_ms);
std::unique_ptr<Database> OpenPostgres(std::string uri, int64_t timeout_ms);

}  // namespace lakefeed
