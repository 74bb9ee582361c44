#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "sql/sql_engine.h"

namespace lakefeed {

// Rewrites one query so that each row of its result has its arrival (table/arrival.h), in columns after its own. A
// query or a table with such columns is *traced*. Nothing that the user wrote can see them.

// One number of an arrival.
struct ArrivalColumn {
  // In a join, the inputs that give the target's key count first. Then the rank decides, and then the order of the
  // sources.
  enum class Rank : uint8_t {
    kNew,     // of the batch's new rows
    kPadded,  // the same, on the side of an outer join that may have no row
    kWhole,   // of rows that `snapshot.` or `previous.` gives
  };

  std::string name;
  size_t source = 0;
  Rank rank = Rank::kNew;
  bool is_latest = false;   // of several rows, which DISTINCT or GROUP BY has made one
  bool is_keyless = false;  // another input of a join gives the key
};

// What a traced query or table has beside the user's columns.
struct Trace {
  std::vector<ArrivalColumn> columns;  // the most significant first
  bool is_sorted = false;              // by an ORDER BY, on which a query around it may rely
};

// The traced form of a table, view or common table expression, under a name of its own.
struct Twin {
  SqlName name;
  Trace trace;
};

// The twins of the names that a query can read.
struct Twins {
  std::map<SqlName, Twin> stored;
  // For names without a schema, these come first. Nothing for a name that has no twin.
  std::map<std::string, std::optional<Twin>> local;
};

// What the ORDER BY of a query does to its arrivals.
enum class Sorting : uint8_t { kNothing, kReplaces, kBreaksTies };

class QueryTracer {
 public:
  // `key` has the names of the target's key. `engine` must outlive it.
  QueryTracer(SqlEngine& engine, const std::vector<std::string>& key);

  // Learns the names that the key's columns have before a statement renames them. For the last statement first.
  void CollectKeyAliases(const Json& tree);

  // Rewrites a statement's tree. Gives nothing, and leaves the tree, if no row has an arrival or the query does not
  // bind.
  std::optional<Trace> Rewrite(Json& tree, const Twins& twins, Sorting sorting);
  // A name that no other column or twin has.
  std::string NewName();

 private:
  class Query;

  SqlEngine& engine_;
  std::set<std::string> key_;  // in lower case
  int names_ = 0;
};

// "* EXCLUDE (...)", for the user's columns of what is traced.
std::string OwnColumnsOf(const Trace& trace);

}  // namespace lakefeed
