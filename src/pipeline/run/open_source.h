#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/config/config.h"

// From a source's configuration and stored state to the source itself.
namespace lakefeed {

// What SourceState::identity holds for it.
std::string SourceIdentity(const SourceConfig& config);
// Its table, if it is one.
TableSourceConfig TableOf(const SourceConfig& config);
bool HasCursor(const SourceState& state);

// For each source, the index of its stored state, if any. A renamed source is known by its path.
std::vector<std::optional<size_t>> MatchSources(const std::vector<SourceConfig>& sources,
                                                const std::vector<SourceState>& stored);

// By its keys, or else its cursor, or else what is at its path. Throws SchemaFailure, and kConfig for a key of the
// other kind.
bool IsTableSource(const SourceConfig& config, const SourceState* stored, const Runtime& runtime);

// Neither resumed nor started. Throws as IsTableSource.
std::unique_ptr<Source> OpenSource(const SourceConfig& config, const SourceState* stored, SourceMode mode,
                                   ProgressStore& progress, const Runtime& runtime);

}  // namespace lakefeed
