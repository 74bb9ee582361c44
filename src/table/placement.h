#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/location.h"

namespace lakefeed {

// Gives each file of a table its key below any other root. Thread-safe.
class Placement {
 public:
  // As Table::Roots gives them.
  explicit Placement(const std::vector<Location>& roots);

  const Location& root() const { return roots_.front(); }
  // With every other spelling of them.
  const std::vector<Location>& roots() const { return roots_; }

  // Its path from a root, if it lies below one.
  std::optional<std::string> KeyInside(const Location& file) const;
  // That, or else a key in a folder that no other folder's files get.
  std::string KeyOf(const Location& file) const;

 private:
  std::vector<Location> roots_;
  std::string salt_;
};

}  // namespace lakefeed
