#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "table/iceberg/metadata.h"
#include "table/iceberg/move/manifest_patch.h"
#include "table/named_file.h"

namespace lakefeed::iceberg {

// Finds the files that a table's snapshots name. One thread at a time.
class FileInventory {
 public:
  enum class Scope : uint8_t {
    kAll,
    kHead,
    kRowsOfHead,  // no metadata, unless it cannot be read
  };

  // What a visit has read.
  struct Findings {
    std::vector<const Json*> snapshots;
    std::set<std::string> manifests;
    std::map<std::string, std::string> position_files;  // with their formats
  };

  explicit FileInventory(FileAccess& access) : access_(access) {}

  // Throws kConfig for an encrypted table.
  Findings Visit(const Metadata& table, Scope scope, const NamedFileVisitor& visit);
  // Later visits pass over this list or manifest, and what it names.
  void Finish(const std::string& path) { finished_.insert(path); }

 private:
  class Walk;

  FileAccess& access_;
  std::set<std::string> finished_;
};

}  // namespace lakefeed::iceberg
