#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "progress/progress_store.h"

namespace lakefeed::arroyo {

// What an import stores beside the pipeline's progress before it changes anything, so that it knows its own work.
struct ImportRecord {
  // The stored record, or nothing if no import has begun. Throws kData if the record is damaged.
  static std::optional<ImportRecord> Load(const ProgressStore& progress);
  // Stores this record, merged with any that is there, and keeps runs away until End. Throws kSuperseded if the stored
  // record has another origin.
  void Begin(const ProgressStore& progress) const;
  // Lets runs start again. The record itself stays.
  static void End(const ProgressStore& progress);

  std::string origin;             // the job, the epoch and the sink
  std::vector<Attempt> attempts;  // the attempts at the import's commit, of all tries
  std::set<std::string> lacking;  // the keys of the files that the import found uncommitted
};

}  // namespace lakefeed::arroyo
