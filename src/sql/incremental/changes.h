#pragma once

#include "sql/incremental/algebra.h"

namespace lakefeed::incremental {

// Queries that tell how a step's rows change when the rows of one of its scans do. In each, that scan reads its changed
// rows, the scans with lower numbers read their tables after the batch, and the others read them before it. Taken over
// all scans, they so lead from the step's old rows to its new ones.

// The *term* of a scan: the rows that `rows` gains or loses with the rows that the scan does. Null unless the query is
// linear in the scan, that is, unless each of the scan's rows contributes by itself.
Rows TermOf(const Rows& rows, int scan);

// The *probe* of a scan: rows such that each row that `rows` gains or loses agrees with one of them. The probe has only
// the columns that it can vouch for, and maybe none.
Rows ProbeOf(const Rows& rows, int scan, const Columns& columns);

}  // namespace lakefeed::incremental
