#pragma once

#include <string>

#include "format/batch.h"

// CSV as RFC 4180 has it, with line feeds. Null is an empty cell, and empty text is "". Nested values are JSON.
namespace lakefeed {

// Appends a line with the names of the columns.
void AppendCsvHeader(std::string& out, const Schema& schema);
// Appends one line for each row.
void AppendCsvRows(std::string& out, const RowBatch& rows, const Schema& schema);

}  // namespace lakefeed
