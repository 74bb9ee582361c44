#pragma once

#include <stdexcept>

#include "base/json_fwd.h"
#include "sql/incremental/algebra.h"

namespace lakefeed::incremental {

// Thrown for SQL that the planner cannot take apart. The message is a phrase that follows "the SQL".
class NotUnderstood : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Makes the columns, expressions and operators of one query. A *bound* syntax tree is one whose names have been
// replaced by those of numbered columns. Methods throw SqlError for an expression that DuckDB does not accept.
class QueryBuilder {
 public:
  // `engine` must outlive the builder. `is_utc` says whether it works in that time zone.
  QueryBuilder(SqlEngine& engine, bool is_utc) : engine_(engine), is_utc_(is_utc) {}

  SqlEngine& engine() const { return engine_; }
  Columns& columns() { return columns_; }
  // The types of the structs that the expressions so far turn into text or hashes, which tell what members they have.
  const std::string& shown_structs() const { return shown_structs_; }

  // Throws NotUnderstood if the query has too many, as one with deeply nested common table expressions may.
  ColumnId NewColumn(std::string name, SqlType type = {});
  // The SQL of a bound expression that has no subquery.
  Expression Spell(const Json& bound) const;
  // The SQL of a query for all columns of a bound item of a FROM clause.
  Expression SpellTable(Json bound) const;
  Condition ConditionOf(const Json& bound) const;
  // The definition of a new column.
  Definition Define(const Json& bound, std::string name);

  // Makes an operator, and finds the types of its definitions.
  Rows Typed(Operator made);
  // The types of a list of expressions over these columns. `rest` follows the FROM clause.
  std::vector<SqlType> TypesOf(const std::vector<std::string>& items, const ColumnSet& reads,
                               const std::string& rest = "") const;
  // A query for one row of nulls that has these columns.
  std::string NullsOf(const ColumnSet& columns) const;
  // A null of the column's type.
  std::string NullOf(ColumnId column) const;

 private:
  std::optional<Bucket> BucketOf(const Json& bound) const;
  // The type of an expression that is a column or a part of one.
  std::optional<Type> TypeOfPath(const Json& bound) const;
  void NoteShownStructs(const Json& bound, bool is_shown) const;

  SqlEngine& engine_;
  const bool is_utc_;
  Columns columns_;
  mutable std::string shown_structs_;
};

// The bound expression that is just this column.
Json ReferenceTo(ColumnId column);
// The column that a bound expression is, if it is nothing more.
std::optional<ColumnId> ColumnIn(const Json& bound);
ColumnSet ReadsOf(const Json& bound);
// Whether an expression calls a function such as now().
bool IsVolatile(const Json& bound);
// The conditions that AND joins in an expression, which may be JSON null.
std::vector<Json> ConjunctsOf(const Json& condition);

// The inner join of some inputs. A condition on one input alone filters that input first.
Rows InnerJoinOf(std::vector<Rows> inputs, std::vector<Condition> conditions);

}  // namespace lakefeed::incremental
