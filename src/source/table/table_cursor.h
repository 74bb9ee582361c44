#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lakefeed {

// How far a table source has got.
struct TableCursor {
  // Parses a stored cursor. Returns nothing if it is of another kind of source. Throws kConfig for a newer format.
  static std::optional<TableCursor> Decode(const std::string& cursor);
  std::string Encode() const;
  bool operator==(const TableCursor&) const = default;

  std::string position;  // as TableHistory gives it
  // Set only while the snapshot at `position` is being loaded: how many of its files are loaded. `names_hash` is then a
  // hash of the names of all its files.
  std::optional<int64_t> files_loaded = {};
  uint64_t names_hash = 0;
};

}  // namespace lakefeed
