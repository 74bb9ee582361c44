#pragma once

#include "source/source_kind.h"

namespace lakefeed {

// The entry of SourceKinds for a folder tree, a glob or one file.
SourceKind FilesKind();

}  // namespace lakefeed
