#pragma once

#include <memory>
#include <string_view>

#include "table/iceberg/metadata.h"
#include "table/snapshot.h"

namespace lakefeed::iceberg {

// `version` is empty, or a snapshot's id, a branch or tag, or a sequence number. Both throw kConfig if there is none.
std::shared_ptr<const TableSnapshot> ReadSnapshot(const Metadata& metadata, std::string_view version,
                                                  const std::shared_ptr<FileAccess>& access);
// Null for the newest of a table that has no snapshot.
const Json* FindSnapshot(const Metadata& metadata, std::string_view version);

// The columns of one of the table's schemas, with no files.
std::shared_ptr<TableSnapshot> ReadShape(const Metadata& metadata, const Json& schema,
                                         const std::shared_ptr<FileAccess>& access);

enum class FileChoice : uint8_t {
  kLive,
  kAdded,    // by the snapshot itself, which must be an append
  kEarlier,  // its parent's, as far as its own manifests tell
};
// A null snapshot has no files.
FilePlanner PlanFiles(const Metadata& metadata, const Json* snapshot, const TableSnapshot& shape, FileChoice choice);

}  // namespace lakefeed::iceberg
