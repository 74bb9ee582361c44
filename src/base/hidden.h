#pragma once

#include <algorithm>
#include <string_view>

#include "base/text.h"

namespace lakefeed {

// Whether Spark and Hive pass over a file or folder of this name. A folder such as _source=web holds data.
inline bool IsHiddenName(std::string_view name) {
  return name.starts_with('.') || (name.starts_with('_') && !name.contains('='));
}

// Whether any folder or file name in `key` is one that Spark and Hive pass over.
inline bool IsHidden(std::string_view key) { return std::ranges::any_of(SplitText(key, '/'), IsHiddenName); }

}  // namespace lakefeed
