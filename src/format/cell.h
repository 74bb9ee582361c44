#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/calendar.h"
#include "format/types.h"

// Text that carries no type of its own: a CSV cell, or the value in a `key=value` folder.
namespace lakefeed {

// How one column of one file spells its values.
struct CellStyle {
  char decimal_mark = '.';
  bool grouped = false;                        // thousands are set apart by the other mark, a space or an apostrophe
  bool comma_if_plain = false;                 // the mark is not known, so "1,5" is read with a comma, but not "1,500"
  bool point_may_group = false;                // nor is "1.500" then read
  bool pads_to_two = false;                    // "01" is a number, as in a folder for a month or an hour
  DateOrder date_order = DateOrder::kUnknown;  // as the user says
  DateOrder proven_order = DateOrder::kUnknown;  // as the start of the file shows
};

inline constexpr CellStyle kFolderStyle = {.pads_to_two = true};

std::optional<bool> ParseBoolCell(std::string_view cell, bool lenient);

// The cell in JSON's spelling of numbers, if it may be one. Leading zeros and a plus sign mark a
// code, and pass only if `lenient`.
std::optional<std::string> RespellNumber(std::string_view cell, const CellStyle& style, bool lenient);

// ISO 8601, or a spreadsheet's spelling with a four-digit year: 2026/1/31, 31 Jan 2026, Jan 31, 2026,
// and, given their order, 31.01.2026 and 1/31/2026 3:04 PM.
std::optional<ParsedTime> ParseTimeCell(std::string_view cell, DateOrder order);

// What a cell that stays text resembles, for a warning.
bool LooksLikeNumber(std::string_view cell);
bool LooksLikeDate(std::string_view cell);
bool LooksLikeNull(std::string_view cell);

}  // namespace lakefeed
