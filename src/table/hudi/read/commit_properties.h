#pragma once

#include "table/hudi/timeline.h"
#include "table/table.h"

namespace lakefeed::hudi {

// As Table::LastProperties: the extraMetadata of the write that completed last among those that pass.
CommitProperties FindCommitProperties(Timeline& timeline, const PropertiesTest& test, bool in_archive);

}  // namespace lakefeed::hudi
