#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lakefeed {

// How far a table source has got.
struct TableCursor {
  // Nothing for the cursor of another kind of source. Throws kConfig for a newer format.
  static std::optional<TableCursor> Decode(const std::string& cursor);
  std::string Encode() const;
  bool operator==(const TableCursor&) const = default;

  std::string position;  // as TableHistory gives it
  // While the snapshot at that position is being loaded: how many of its files are, and a hash of all their names.
  std::optional<int64_t> files_loaded = {};
  uint64_t names_hash = 0;
};

}  // namespace lakefeed
