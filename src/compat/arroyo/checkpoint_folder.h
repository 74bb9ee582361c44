#pragma once

#include <optional>
#include <string_view>

#include "storage/runtime.h"

// Where Arroyo keeps checkpoints: in `<job>/checkpoints/`, or in the leader layout in
// `<job>/generations/<n>/checkpoints/`.
namespace lakefeed::arroyo {

inline constexpr std::string_view kMetadataFile = "metadata";
inline constexpr std::string_view kManifestFile = "checkpoint-manifest.pb";

// The folder of a job's newest whole checkpoint, if `job` is a job's folder and has one.
std::optional<Location> FindNewest(const Location& job, const StorageOptions& storage, const Runtime& runtime);

// The folder of the job that a checkpoint belongs to; nothing if the checkpoint was copied out of it.
std::optional<Location> JobFolderOf(const Location& checkpoint);

// The folder of the checkpoint that the leader layout refers to as `<pipeline>/<job>/generations/...`. Throws
// DamagedFile if the reference has another form.
Location FolderOfReference(const Location& job, std::string_view reference);

}  // namespace lakefeed::arroyo
