#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sql/sql_engine.h"

// Whether a query can be run on parts of one table's rows, each apart, and give what it would give on all. Plans are as
// json_serialize_plan gives them. An obstacle is a phrase that follows "the SQL", or empty if there is none.
namespace lakefeed::duck {

// The plan is optimised, with joins left as they were written. `inputs` name those of ScanFunction.
std::string ObstacleInSteps(std::string_view plan, const std::vector<SqlName>& inputs, const SqlName& rows);

// Goes by the text, since a plan has a constant for now().
std::string ObstacleInCalls(const std::string& sql, const std::set<std::string>& unsteady_functions);

// For a statement before the last.
std::string ObstacleInPreamble(const std::string& statement);

}  // namespace lakefeed::duck
