#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sql/sql_engine.h"

// Whether a query can be run on parts of one table's rows, each apart, and give what it would give on all. Plans are as
// json_serialize_plan gives them. An obstacle is a phrase that follows "the SQL", or empty if there is none.
namespace lakefeed::duck {

// The first obstacle to splitting the table `rows` among the steps of a plan, or empty. The plan must be optimised,
// with joins left as they were written. `inputs` has the names of ScanFunction's inputs.
std::string ObstacleInSteps(std::string_view plan, const std::vector<SqlName>& inputs, const SqlName& rows);

// The first call in `sql` that tasks might answer differently, such as now(), as an
// obstacle; or empty. This goes by the text, since a plan has a constant in place of now().
std::string ObstacleInCalls(const std::string& sql);

// The obstacle in a statement that comes before the last, or empty if it only makes a view, a macro or a setting.
std::string ObstacleInPreamble(const std::string& statement);

}  // namespace lakefeed::duck
