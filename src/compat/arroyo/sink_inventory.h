#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compat/arroyo/findings.h"
#include "compat/arroyo/sink_file.h"
#include "target/table/adoption.h"

namespace lakefeed::arroyo {

// What is known of a checkpoint's commit, beside what the sink's store shows.
struct Evidence {
  int64_t checkpoint_ms = 0;        // other files from after this time are not of earlier checkpoints
  std::optional<KnownFiles> table;  // none for plain files
  bool table_exists = false;
  std::optional<bool> was_committed;    // whether files on which the table is silent were committed
  std::set<std::string> found_lacking;  // the files that an earlier try at this import found uncommitted
};

// Whether a table has named the file of this key.
bool Names(const KnownFiles& table, const std::string& key);

// Decides each file's step, and whether it needs a commit. Changes nothing in the store. Throws kData where that cannot
// be decided, and kConfig if the store is not the job's sink.
void TakeSinkInventory(std::vector<SinkFile>& files, ObjectStore& store, const Evidence& evidence, Findings& findings);

}  // namespace lakefeed::arroyo
