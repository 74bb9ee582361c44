#pragma once

#include <string>
#include <vector>

namespace lakefeed::arroyo {

// As docs/arroyo.md describes the command's arguments.
struct ImportRequest {
  std::string checkpoint;
  std::string sink;
  std::vector<std::string> accepted;  // names of risks
  std::string assumed;                // empty, "committed" or "uncommitted"
  bool dry_run = false;
};

}  // namespace lakefeed::arroyo
