#pragma once

#include "format/batch.h"

namespace lakefeed::hudi {

// A file's column as the table's type, for the changes that Hudi makes in a way of its own. Null for all others.
// Throws DamagedFile for a value that does not convert.
Array Promote(const Array& stored, const Type& from, const Type& to);

}  // namespace lakefeed::hudi
