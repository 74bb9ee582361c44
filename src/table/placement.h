#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/table_address.h"

namespace lakefeed {

// Gives each file of a table the key that it will have below a new root. Thread-safe.
class Placement {
 public:
  // `roots` is the result of TableMover::Roots. A file that the metadata places below the root, and that a path mapping
  // leads elsewhere, keeps the key that the metadata gives it.
  Placement(const std::vector<Location>& roots, const std::vector<PathMapping>& mappings);

  const Location& root() const { return roots_.front(); }
  // All the roots, each both as it was given and in its resolved form.
  const std::vector<Location>& roots() const { return roots_; }

  // The file's path relative to a root; nothing if the file lies below none.
  std::optional<std::string> KeyInside(const Location& file) const;
  // The file's key below a new root. A file inside the table keeps its relative path. Any other file gets a folder
  // below "external/" that files from other folders do not share.
  std::string KeyOf(const Location& file) const;

 private:
  std::vector<Location> roots_;
  std::vector<std::pair<Location, std::string>> folders_;  // each with its key; the first that holds a file counts
  std::string salt_;
};

}  // namespace lakefeed
