#pragma once

#include <string>
#include <vector>

namespace lakefeed::arroyo {

// The arguments of `lakefeed import-arroyo`, as docs/arroyo.md describes them.
struct ImportRequest {
  std::string checkpoint;
  std::string sink;
  std::vector<std::string> accepted;  // names of risks
  std::string assumed;                // empty, "committed" or "uncommitted"
  bool dry_run = false;
};

}  // namespace lakefeed::arroyo
