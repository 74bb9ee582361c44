#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/file_access.h"
#include "table/iceberg/metadata.h"

// A writer's marker is in its snapshot's summary and in a table property. The property outlives expiry, and only
// the summary follows a rollback, so the two together show what became of the commit.
namespace lakefeed::iceberg {

// A writer's marker, with what identifies the commit that stored it.
struct Marker {
  int64_t number = 0;
  // The other members describe the snapshot that set the marker.
  int64_t snapshot_id = 0;
  std::optional<int64_t> parent_id;
  int64_t sequence = 0;
  int64_t time_ms = 0;
};

// Records the marker in a new snapshot's summary. Returns the key and value of the table property that says the same.
std::pair<std::string, std::string> Mark(Json& snapshot, const std::string& writer, int64_t number);

// The writer that made a snapshot; empty if it was another engine.
std::string WriterOf(const Json& snapshot);

// The writer's last marker; nothing if it has none. Throws kData if the property is damaged, and kConfig if a newer
// lakefeed wrote it.
std::optional<Marker> FindMarker(const Metadata& metadata, const std::string& writer);
// The writers that have a marker property.
std::vector<std::string> WritersOf(const Metadata& metadata);

// Whether the main branch no longer descends from the marker's snapshot. The walk back from the branch's head stops
// early at `known_descendant`. Where snapshots have expired, it continues in earlier metadata files. If those are gone
// too, nothing shows a rollback, and the result is false.
bool IsRolledBack(const Metadata& metadata, const Marker& marker, int64_t known_descendant, FileAccess& access);

}  // namespace lakefeed::iceberg
