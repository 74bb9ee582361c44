#pragma once

#include "table/hudi/timeline.h"
#include "table/table.h"

namespace lakefeed::hudi {

// As Table::LastNotes: the extraMetadata of the write that completed last among those that pass.
CommitNotes FindNotes(Timeline& timeline, const NotesTest& test, bool in_archive);

}  // namespace lakefeed::hudi
