#pragma once

#include "base/json_fwd.h"

namespace lakefeed::iceberg {

// Throws DamagedFile unless each member of a table's metadata that lakefeed reads has the type that the specification
// gives it, and a number is in its range. Readers may then take such a member for its type wherever it is not null.
void RequireSoundMetadata(const Json& json);

}  // namespace lakefeed::iceberg
