#pragma once

#include <memory>
#include <string_view>

#include "table/iceberg/metadata.h"
#include "table/snapshot.h"

namespace lakefeed::iceberg {

// The table as of `version`, which is a snapshot id, a branch, a tag or a sequence number, or empty for the newest.
// Throws kConfig if the table has no such version.
std::shared_ptr<const TableSnapshot> ReadSnapshot(const Metadata& metadata, std::string_view version,
                                                  const std::shared_ptr<FileAccess>& access);
// The JSON of the snapshot that `version` names, which is spelt as for ReadSnapshot. Null if the newest is asked for
// and the table has no snapshot. Throws kConfig if the table has no such version.
const Json* FindSnapshot(const Metadata& metadata, std::string_view version);

// A TableSnapshot with the columns of one of the table's schemas, and no `plan_files`.
std::shared_ptr<TableSnapshot> ReadShape(const Metadata& metadata, const Json& schema,
                                         const std::shared_ptr<FileAccess>& access);

// Which of a snapshot's files PlanFiles gives.
enum class FileChoice : uint8_t {
  kLive,
  kAdded,    // the files that the snapshot itself added; it must be an append
  kEarlier,  // its parent's live files, as far as the snapshot's own manifests tell
};
// Returns a planner for the chosen files of `snapshot`, to be read under the columns of `shape`. A null snapshot has no
// files.
FilePlanner PlanFiles(const Metadata& metadata, const Json* snapshot, const TableSnapshot& shape, FileChoice choice);

}  // namespace lakefeed::iceberg
