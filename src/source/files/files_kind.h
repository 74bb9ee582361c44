#pragma once

#include "source/source_kind.h"

namespace lakefeed {

// The row of SourceKinds for a folder tree, a glob or one file.
SourceKind FilesKind();

}  // namespace lakefeed
