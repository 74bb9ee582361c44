#include "sql/plan/functions.h"

#include <gtest/gtest.h>

#include "sql/sql_engine.h"

namespace lakefeed::test {
namespace {

std::vector<std::string> NamesFrom(const std::string& query) {
  const Runtime runtime;
  std::vector<std::string> names;
  SqlEngine({}, runtime).Stream(query, {.fields = {{"name", {TypeKind::kString}}}}, true, [&](const RowBatch& rows) {
    for (int64_t row = 0; row < LengthOf(rows); ++row)
      names.push_back(std::get<std::string>(ScalarAt(ChildOf(rows, 0), {TypeKind::kString}, row)));
  });
  return names;
}

// A name that is missing from these lists would make wrong results.
TEST(Functions, ListsHoldAllThatDuckDbHas) {
  const struct {
    bool (*is_listed)(std::string_view);
    const char* condition;
  } kinds[] = {
      {[](std::string_view name) { return IsAggregateFunction(name) || HidesAggregate(name); },
       "function_type = 'aggregate'"},
      {IsVolatileFunction,
       "stability <> 'CONSISTENT' AND function_name NOT IN ('error', 'lakefeed_sink') OR contains(macro_definition, "
       "'current_timestamp')"},
      {IsUnnestFunction, "function_name = 'unnest'"},
  };
  for (const auto& [is_listed, condition] : kinds) {
    const auto names = NamesFrom(fmt::format(R"sql(
        WITH RECURSIVE known AS MATERIALIZED (FROM duckdb_functions() WHERE function_type <> 'table_macro'), found(name) AS (
          SELECT function_name FROM known WHERE {}
          UNION
          SELECT function_name FROM found JOIN known ON regexp_matches(macro_definition, '(^|[^a-z_])"?' || name || '"?\('))
        FROM found)sql",
                                             condition));
    ASSERT_GT(names.size(), 2);
    for (const std::string& name : names) EXPECT_TRUE(is_listed(name)) << name;
  }
  for (const std::string& name :
       NamesFrom("SELECT function_name FROM duckdb_functions() WHERE 'LAMBDA' IN parameter_types"))
    EXPECT_TRUE(TakesLambda(name)) << name;
}

}  // namespace

}  // namespace lakefeed::test
