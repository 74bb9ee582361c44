#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lakefeed::compat {

// Whether Spark gives the same rows with this setting as our translation does.
bool IsHarmlessSparkSetting(std::string_view key, std::string_view value);

// Translates the SQL of a chain of Streamer's transformers into one script in DuckDB's dialect that gives the rows that
// Spark gives. In each script but the first, `<SRC>` is the result of the one before. `sources` are the names for
// placeholders. Throws kConfig, naming the construct, for whatever is not known to give the same rows.
std::string TranslateSparkSql(const std::vector<std::string>& scripts, const std::vector<std::string>& sources);

}  // namespace lakefeed::compat
