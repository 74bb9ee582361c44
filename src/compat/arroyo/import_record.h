#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "progress/progress_store.h"

namespace lakefeed::arroyo {

// What an import stores beside the pipeline's progress before it changes anything, so that it knows its own work.
struct ImportRecord {
  // Throws kData if it is damaged.
  static std::optional<ImportRecord> Load(const ProgressStore& progress);
  // Adds to any record that is there, and keeps runs away until End. Throws kSuperseded if that has another origin.
  void Begin(const ProgressStore& progress) const;
  static void End(const ProgressStore& progress);

  std::string origin;  // the job, the epoch and the sink
  std::vector<Attempt> attempts;
  std::set<std::string> lacking;  // the files that it found uncommitted
};

}  // namespace lakefeed::arroyo
