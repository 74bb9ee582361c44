#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "sql/sql_engine.h"

namespace lakefeed {

// A statement, cut before its query: `head` is empty, or as "CREATE VIEW v AS".
struct SqlStatement {
  static SqlStatement Cut(const std::string& statement);
  // The view or table that it makes, in lower case, which hides a source of that name from later statements. Empty if
  // there is none.
  std::string CreatedTable() const;

  std::string head;
  std::string query;
};

// What can be told of a pipeline's SQL without its tables. All names are in lower case.
class SqlScript {
 public:
  // Throws kConfig unless it parses and ends in a query.
  SqlScript(const std::string& sql, SqlEngine& engine);

  // It may also say so where a statement is too unusual to tell.
  bool Reads(const SqlName& name) const { return read_.contains(name); }
  bool Names(const std::string& column) const { return named_.contains(column); }
  // Other than to exclude it.
  bool Uses(const std::string& column) const { return used_.contains(column); }
  bool orders_rows() const { return orders_rows_; }

  // The statements, with some columns of some tables left out of each `*` that would take them.
  std::vector<SqlStatement> Statements(const std::map<SqlName, std::vector<std::string>>& not_in_stars,
                                       SqlEngine& engine) const;

 private:
  void CollectWords(const std::string& statement, bool guesses_tables);

  std::vector<SqlStatement> statements_;
  std::set<SqlName> read_;
  std::set<std::string> named_;
  std::set<std::string> used_;
  bool orders_rows_ = false;
  bool joins_naturally_ = false;
};

}  // namespace lakefeed
