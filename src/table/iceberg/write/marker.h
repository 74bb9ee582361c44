#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/file_access.h"
#include "table/iceberg/metadata.h"

// A writer's marker is in its snapshot's summary and in a table property. The property outlives expiry, and only
// the summary follows a rollback, so the two together show what became of the commit.
namespace lakefeed::iceberg {

struct Marker {
  int64_t number = 0;
  // Of the snapshot that set it.
  int64_t snapshot_id = 0;
  std::optional<int64_t> parent_id;
  int64_t sequence = 0;
  int64_t time_ms = 0;
};

// Notes the marker in a new snapshot's summary, and gives the property that says the same.
std::pair<std::string, std::string> Mark(Json& snapshot, const std::string& writer, int64_t number);

// Throws kData if it is damaged, and kConfig if a newer lakefeed wrote it.
std::optional<Marker> FindMarker(const Metadata& metadata, const std::string& writer);
std::vector<std::string> WritersOf(const Metadata& metadata);

// Whether the main branch has left the marker's snapshot behind. The walk back from its head may stop at
// `known_descendant`; where expiry has cut the way, it goes on in earlier metadata files. If those are gone
// too, nothing shows a rollback, and the answer is no.
bool IsRolledBack(const Metadata& metadata, const Marker& marker, int64_t known_descendant, FileAccess& access);

}  // namespace lakefeed::iceberg
