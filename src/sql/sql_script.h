#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "sql/sql_engine.h"

namespace lakefeed {

// A statement, cut in two before its query. `head` is text such as "CREATE VIEW v AS", or else is empty, and `query` is
// then the whole statement.
struct SqlStatement {
  static SqlStatement Cut(const std::string& statement);
  // The name, in lower case, of the view or table that the statement makes, which hides a source of that name from
  // later statements. Empty if it makes none, or if the name has a schema or follows IF NOT EXISTS.
  std::string CreatedTable() const;
  // The name, in lower case, of the macro that the statement makes; empty if it makes none.
  std::string CreatedMacro() const;
  bool CreatesView() const;

  std::string head;
  std::string query;
};

// What can be told of a pipeline's SQL without its tables. All names are in lower case.
class SqlScript {
 public:
  // Analyses `sql`. Throws kConfig unless it parses and ends in a query.
  SqlScript(const std::string& sql, SqlEngine& engine);

  // Whether the SQL reads this table. May be true wrongly where a statement is too unusual to tell.
  bool Reads(const SqlName& name) const { return read_.contains(name); }
  // Whether `column` appears anywhere in the SQL as a word or a quoted name.
  bool Names(const std::string& column) const { return named_.contains(column); }
  // Whether the SQL names `column` other than in the EXCLUDE list of a star.
  bool Uses(const std::string& column) const { return used_.contains(column); }
  // Whether the last statement has an ORDER BY.
  bool orders_rows() const { return orders_rows_; }

  // Whether all statements before the last only make views and macros, which hold no rows and change no setting.
  bool only_defines() const;

  // Returns the statements, rewritten so that no `*` takes the columns that `not_in_stars` lists for each table. Throws
  // kConfig if there are such columns and the SQL has a NATURAL JOIN, which would match them.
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
