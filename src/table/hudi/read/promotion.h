#pragma once

#include "format/batch.h"

namespace lakefeed::hudi {

// Converts a file's column to the table's type, for the changes of type that Hudi makes in a way of its own. Returns
// null for all other changes. Throws DamagedFile for a value that does not convert.
Array Promote(const Array& stored, const Type& from, const Type& to);

}  // namespace lakefeed::hudi
