#pragma once

#include <string>
#include <string_view>

namespace lakefeed::compat {

// Spells Spark SQL's strings, names, numbers, operators and keywords as DuckDB's parser takes them. `<SRC>` becomes
// the table `first_source` if that is not empty; other placeholders stay. Throws kConfig for what has no spelling.
std::string RespellSparkSql(std::string_view sql, const std::string& first_source);

// Throws kConfig, saying that the SQL has `what`, which lakefeed might not answer as Spark does.
[[noreturn]] void RefuseSparkSql(std::string_view what);

}  // namespace lakefeed::compat
