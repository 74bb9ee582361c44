#pragma once

#include <map>
#include <memory>
#include <string>

#include "target/target.h"

namespace lakefeed {

// Where one pipeline's progress is kept for a table.
struct ProgressPlace {
  std::shared_ptr<ObjectStore> store;          // at the pipeline's own folder; null until a catalog places the table
  std::map<std::string, std::string> records;  // the table property that records the place, if one is needed
};

// Finds the place of a pipeline's progress: `state_path`, or else what the table records, or else inside the table. A
// catalog's table may be swept by a cleaner that spares no folder, so its progress goes beside it if that is allowed.
// Whether a place can be written to is tested only with `may_write`.
ProgressPlace FindProgressPlace(const TargetConfig& config, const std::string& pipeline, Table& table, bool may_write);

// Checks a configured `state_path`. `store` is the pipeline's folder there, and `used` is the parent of the pipeline's
// folder as the target records it, if any. Throws kConfig if progress would be left behind, or mixed with that of
// another target than `identity`. With `may_write`, claims a new folder for this target.
void RequireOwnStatePath(ObjectStore& store, const std::optional<Location>& used, const std::string& identity,
                         bool may_write);

// The name of the table property that records where a pipeline keeps its progress.
std::string ProgressPlaceProperty(const std::string& pipeline);
// Where a catalog's table at `home` keeps progress by default: a folder beside the table's own.
Location ProgressBeside(const Location& home);

// The text by which a target at `home` records `root`, the folder of its progress.
std::string SpellProgressPlace(const Location& root, const Location& home);
// The folder that a text from SpellProgressPlace stands for.
Location ResolveProgressPlace(const std::string& recorded, const Location& home);

}  // namespace lakefeed
