#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sql/sql_engine.h"

namespace lakefeed::incremental {

// A query as a tree of relational operators. Every column has a number that is unique in the query, and expressions are
// SQL text that names columns by their numbers. A part of the tree can so be moved, dropped or run alone, and no name
// changes its meaning.

using ColumnId = int;
using ColumnSet = std::set<ColumnId>;
// What a scan reads: the sources are numbered first, and the kept steps after them.
using TableId = int;

// The name of a column in SQL.
std::string NameOf(ColumnId column);
// The names of some columns, with commas between them.
std::string NamesOf(const std::vector<ColumnId>& columns);
// Replaces each name of a column in `text`.
std::string WithColumnsRenamed(std::string_view text, const std::function<std::string(ColumnId)>& name_of);

struct Column {
  std::string name;    // for people
  std::string source;  // the name of the source that has it, if it is not computed
  SqlType type;
  bool is_null = false;  // it is a bare NULL, which takes whatever type is asked of it

  // Whether two values are equal in SQL exactly if their stored bytes are. That is not so of real numbers and
  // intervals.
  bool can_be_key() const;
};
using Columns = std::vector<Column>;  // by ColumnId

struct Expression {
  std::string sql = {};
  ColumnSet reads = {};
  bool is_volatile = false;  // it calls a function such as now()
};

// One of the conditions that are joined by AND.
struct Condition {
  Expression test;
  std::vector<ColumnId> equated = {};  // the two columns that it holds equal, if that is all it does
};

// Says that a computed value narrows another column down to a range, as a day does a timestamp.
struct Bucket {
  ColumnId column = 0;
  // SQL to put after the value, which gives a lower and an upper bound on the column.
  std::string to_lower;
  std::string to_upper;
};

// A column that an operator makes.
struct Definition {
  ColumnId column = 0;
  Expression value = {};
  // For a scan, the table's name for the column. For an aggregate, the function, if it is called without DISTINCT or
  // ORDER BY and with at most one argument. For a set operation or a full join, the column's type.
  std::string name = {};
  // The columns whose value it takes: one for each side of a set operation or a full join, where kNoColumn stands for
  // null; or in kExtend, the one that it copies.
  std::vector<ColumnId> origins = {};
  std::optional<Bucket> bucket = {};
  bool unnests = false;
  bool is_steady = true;  // it is the same in every run over the same rows
};
inline constexpr ColumnId kNoColumn = -1;

// Which rows of a table a scan reads.
enum class Version : uint8_t { kAfter, kBefore, kChanged };

// Says that a scan needs only the rows whose `column` goes with the value of `key` in some row of a small table.
struct Bound {
  std::string column;
  std::string key;
  // If set, SQL over the key that gives the ends of a range for the column. Otherwise the column equals the key.
  std::string lower = {};
  std::string upper = {};
};

struct Operator;
using Rows = std::shared_ptr<const Operator>;

// Make one with Make. A member that a kind's comment does not name is unused.
struct Operator {
  enum class Kind : uint8_t {
    kScan,      // `definitions`, from `table`
    kConstant,  // `definitions`, from the query `clause`, which reads no table
    kJoin,      // the inner join of any number of inputs, on `conditions`; with one input, a filter
    // The join of two inputs on `conditions`, of the sort that `clause` spells. In a full join, `definitions` merge
    // the columns that are held equal.
    kOuterJoin,
    kExtend,   // the input's columns and `definitions`; `keys` are columns that must never be pruned
    kProject,  // only the input's columns `keys`
    // The first input, with what `clause` makes of the columns `keys` of the second, which is run for each row. The
    // result is the one of `definitions`; if there is none, it is a condition. `conditions` say what it holds equal.
    kSubquery,
    kAggregate,     // `keys` and `definitions`, for each group of `sets`
    kWindow,        // the input's columns and `definitions`; `keys` are those that all windows partition by
    kDistinctOn,    // one row for each value of `keys`, the first by `clause`
    kLimit,         // the rows that `clause` picks
    kSetOperation,  // `definitions`, by the operation that `clause` spells
  };

  Kind kind = Kind::kJoin;
  std::vector<Rows> inputs = {};
  std::vector<Definition> definitions = {};
  std::vector<Condition> conditions = {};
  std::vector<ColumnId> keys = {};
  std::vector<std::vector<ColumnId>> sets = {};  // empty if there is only one, of all `keys`
  Expression clause = {};
  std::string closing = {};      // for a subquery, text that follows it as `clause` precedes it
  bool is_distinct = false;      // an aggregate that was written as DISTINCT
  bool may_be_left_out = false;  // a left join whose right side matters only for its columns, and not for duplicates

  TableId table = 0;
  int scan = -1;  // numbers the scans of tables that change; -1 for a lookup table
  Version version = Version::kAfter;
  std::vector<Bound> bounds = {};

  // Make fills in the rest.
  ColumnSet columns = {};
  ColumnSet outer = {};  // the columns of queries around it that it reads
  std::set<int> scans = {};
  bool reads_lookup = false;
  bool is_steady = true;  // it gives the same rows in every run over the same tables, as a tie or a rounding does not

  bool IsOuterJoin(std::string_view sort) const { return kind == Kind::kOuterJoin && clause.sql == sort; }
  bool is_union_all() const { return kind == Kind::kSetOperation && clause.sql == "UNION ALL"; }
  // Whether a row of the result may depend on several rows of one input.
  bool is_blocking() const { return kind >= Kind::kAggregate && !is_union_all(); }
  // For a blocking operator: the columns such that rows with different values have no bearing on each other.
  ColumnSet PartitionColumns() const;
};

Rows Make(Operator made);
// A copy of an operator with other inputs.
Rows WithInputs(const Rows& rows, std::vector<Rows> inputs);
Rows Projected(Rows rows, const ColumnSet& columns);
// Visits the operators of a tree, each before its inputs.
void VisitOperators(const Rows& rows, const std::function<void(const Operator&)>& visit);

bool Includes(const ColumnSet& all, const ColumnSet& some);
ColumnSet Common(const ColumnSet& one, const ColumnSet& other);

}  // namespace lakefeed::incremental
