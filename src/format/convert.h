#pragma once

#include <string_view>

#include "format/cell.h"
#include "format/column_builder.h"

// The rules by which one written value fits a scalar column. Each function adds the value and returns
// true, or adds nothing. No digit is lost, except in a float or double that the user asked for, and
// past the microsecond.
namespace lakefeed {

// `text` is in JSON's spelling.
bool AddNumber(ColumnBuilder& column, std::string_view text);
bool AddBool(ColumnBuilder& column, bool value);
// The content of a JSON string. A number in quotes is text, unless the user gave the column's type.
bool AddString(ColumnBuilder& column, std::string_view text);
bool AddCell(ColumnBuilder& column, std::string_view cell, const CellStyle& style);

// One value from a table's metadata, spelt as in a cell. Nothing if it is not of the type.
std::optional<Scalar> ParseScalar(std::string_view text, const Type& type);

}  // namespace lakefeed
