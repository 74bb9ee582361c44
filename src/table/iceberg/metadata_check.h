#pragma once

#include "base/json_fwd.h"

namespace lakefeed::iceberg {

// Throws DamagedFile unless each member of a table's metadata that lakefeed reads has the type that the specification
// gives it, and each number is in its range. Later code can then rely on the type of any such member that is not null.
void RequireSoundMetadata(const Json& json);

}  // namespace lakefeed::iceberg
