#pragma once

#include <map>
#include <memory>
#include <string>

#include "target/target.h"

namespace lakefeed {

// Where one pipeline's progress is kept for a table.
struct ProgressPlace {
  std::shared_ptr<ObjectStore> store;          // at the pipeline's own folder; null until a catalog places the table
  std::map<std::string, std::string> records;  // the table property that says so, unless it goes without saying
};

// `state_path`; else what the table records; else inside the table. A catalog's table may be swept by a cleaner
// that spares no folder, so it keeps progress beside itself if it can. That is tried only with `may_write`.
ProgressPlace FindProgressPlace(const TargetConfig& config, const std::string& pipeline, Table& table, bool may_write);

// For a pipeline whose `state_path` gives `store`, and whose target records `used` as the folder of all pipelines.
// Throws kConfig if progress would be left behind, or mixed with that of another target than `identity`.
void RequireOwnStatePath(ObjectStore& store, const std::optional<Location>& used, const std::string& identity,
                         bool may_write);

// The table property that records it, and where a catalog's table at `home` keeps progress by default.
std::string ProgressPlaceProperty(const std::string& pipeline);
Location ProgressBeside(const Location& home);

// How a target at `home` records the folder of its progress, and back.
std::string SpellProgressPlace(const Location& root, const Location& home);
Location ResolveProgressPlace(const std::string& recorded, const Location& home);

}  // namespace lakefeed
