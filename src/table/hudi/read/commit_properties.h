#pragma once

#include "table/hudi/timeline.h"
#include "table/table.h"

namespace lakefeed::hudi {

// The commit properties (extraMetadata) of the write that completed last among those that `test` accepts; empty if
// there is none. With `in_archive`, searches the archive if no active write is accepted.
CommitProperties FindCommitProperties(Timeline& timeline, const PropertiesTest& test, bool in_archive);

}  // namespace lakefeed::hudi
