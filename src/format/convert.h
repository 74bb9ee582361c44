#pragma once

#include <string_view>

#include "format/cell.h"
#include "format/column_builder.h"

// The rules by which one written value fits a scalar column. Each function adds the value and returns
// true, or adds nothing. No digit is lost, except in a float or double that the user asked for, and
// past the microsecond.
namespace lakefeed {

// Adds a number, spelt as in JSON. Returns false if it does not fit the column.
bool AddNumber(ColumnBuilder& column, std::string_view text);
// Adds a boolean to a boolean or text column. Returns false for any other column.
bool AddBool(ColumnBuilder& column, bool value);
// Adds the content of a JSON string. Returns false if it does not fit the column. A number in quotes counts as text,
// unless the column's type is hinted or declared.
bool AddString(ColumnBuilder& column, std::string_view text);
// Adds a cell of text that has no type of its own, read as the column's type. Returns false if it does not fit.
bool AddCell(ColumnBuilder& column, std::string_view cell, const CellStyle& style);

// Parses one value from a table's metadata, spelt as in a cell. Returns nothing if it is not of the type.
std::optional<Scalar> ParseScalar(std::string_view text, const Type& type);

}  // namespace lakefeed
