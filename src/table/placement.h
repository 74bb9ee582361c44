#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/table_address.h"

namespace lakefeed {

// Gives each file of a table its key below any other root. Thread-safe.
class Placement {
 public:
  // The roots are as Table::Roots gives them. A file that is mapped away from below one keeps the key that it has
  // there.
  Placement(const std::vector<Location>& roots, const std::vector<PathMapping>& mappings);

  const Location& root() const { return roots_.front(); }
  // With every other spelling of them.
  const std::vector<Location>& roots() const { return roots_; }

  // Its path from a root, if it lies below one.
  std::optional<std::string> KeyInside(const Location& file) const;
  // That, or else a key in a folder that no other folder's files get.
  std::string KeyOf(const Location& file) const;

 private:
  std::vector<Location> roots_;
  std::vector<std::pair<Location, std::string>> folders_;  // with the key of each; the first that holds a file counts
  std::string salt_;
};

}  // namespace lakefeed
