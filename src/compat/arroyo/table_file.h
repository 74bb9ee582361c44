#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compat/arroyo/sink_state.h"

namespace lakefeed::arroyo {

// The values in one Parquet file of a global table, with the state version that its footer gives. Throws DamagedFile.
std::vector<StateValue> ReadTableFile(std::string_view bytes, const std::string& where);

}  // namespace lakefeed::arroyo
