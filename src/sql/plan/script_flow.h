#pragma once

#include <set>
#include <string>
#include <vector>

#include "sql/sql_script.h"

namespace lakefeed {

// How the rows of a script's sources flow through it, as far as its text tells.
struct ScriptFlow {
  // Each row of the result comes from one new row alone, or the script reads no new rows. Running it batch by batch
  // then gives what one run over all input would.
  bool is_row_wise = false;
  // Some part of the result depends on the order of the input, and the script gives no order for it.
  bool rests_on_order = false;
  // The script's macros that hide an aggregate, a window, an unnest, a subquery or a call such as now(), in lower case.
  std::set<std::string> opaque_macros;
};

// `streams` are the names, in lower case, that stand for a source's new rows.
ScriptFlow FlowOf(const std::vector<SqlStatement>& statements, const std::set<std::string>& streams, SqlEngine& engine);

}  // namespace lakefeed
