#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"

namespace lakefeed {

// Thrown when another attempt of the same writer has already decided the next commit, which the table's marker may not
// show yet. That attempt is a rival run's, unless the caller recognises `marker` as one of its own commits in doubt,
// which has landed late.
struct OtherDecision : Error {
  OtherDecision(const std::string& writer, const std::string& table, int64_t decided)
      : Error(ErrorKind::kSuperseded,
              "another run of the pipeline '{}' is committing to {}, so this one stops; no row was lost or repeated",
              writer, table),
        marker(decided) {}

  int64_t marker;  // the marker of the attempt that was decided
};

}  // namespace lakefeed
