#pragma once

#include <memory>

#include "source/files/file_config.h"
#include "source/files/file_queue.h"
#include "source/source.h"

namespace lakefeed {

inline constexpr const char* kFilesKindName = "files";

// What SourceState::identity holds for this source.
std::string IdentityOf(const FileSourceConfig& config);

// The latest modification time among the files that a cursor covers, if its source goes by time.
int64_t NewestTimeIn(const std::string& cursor);

// The state of a source that has read just this much, as Source::Stage.
SourceState StageFileSource(FileSourceConfig config, const FileUpdates& read, Attempt attempt, ProgressStore& progress,
                            const Runtime& runtime);

// Follows the files of a folder tree, a glob or one file. `progress` holds its attachments.
std::unique_ptr<Source> OpenFileSource(FileSourceConfig config, SourceMode mode, ProgressStore& progress,
                                       const Runtime& runtime);

}  // namespace lakefeed
