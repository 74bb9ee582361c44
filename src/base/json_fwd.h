#pragma once

#include <nlohmann/json_fwd.hpp>

namespace lakefeed {

using Json = nlohmann::json;

}  // namespace lakefeed
