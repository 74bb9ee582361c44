#pragma once

#include <memory>
#include <string_view>

#include "table/iceberg/metadata.h"
#include "table/snapshot.h"

namespace lakefeed::iceberg {

// `version` is empty, or a snapshot's id, a branch or tag, or a sequence number. Throws kConfig if there is none.
std::shared_ptr<const TableSnapshot> ReadSnapshot(const Metadata& metadata, std::string_view version,
                                                  const std::shared_ptr<FileAccess>& access);

}  // namespace lakefeed::iceberg
