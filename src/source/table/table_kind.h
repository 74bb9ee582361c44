#pragma once

#include "source/source_kind.h"

namespace lakefeed {

// The entry of SourceKinds for a Delta, Iceberg or Hudi table.
SourceKind TableKind();

// The settings of a source that is a table, with its path and storage.
TableSourceConfig TableOf(const SourceConfig& config);

}  // namespace lakefeed
