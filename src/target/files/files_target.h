#pragma once

#include "target/target.h"

// The target for plain Parquet or JSON files in `key=value` folders.
namespace lakefeed::files {

// Throws kConfig for settings that only a table can follow.
void CheckConfig(const TargetConfig& config);

// The format of the files that this pipeline, or else another, has written to the target; empty if none has.
std::string FormatIn(const TargetConfig& config, const std::string& pipeline, const Runtime& runtime);

// Opens a folder of plain files as a target, and writes nothing. Throws kConfig if the settings do not suit plain
// files, or the folder holds another format.
std::unique_ptr<Target> OpenTarget(const TargetConfig& config, const std::string& pipeline, const Runtime& runtime);

}  // namespace lakefeed::files
