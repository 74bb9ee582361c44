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
  // Which files Visit covers.
  enum class Scope : uint8_t {
    // The files of all snapshots.
    kAll,
    // The files of the main branch's newest snapshot.
    kHead,
    // The data and delete files of the main branch's newest snapshot. Its metadata files are visited only if they
    // cannot be read.
    kRowsOfHead,
  };

  // What one call of Visit was able to read.
  struct Findings {
    std::vector<const Json*> snapshots;  // these point into the Metadata that was visited
    std::set<std::string> manifests;
    std::map<std::string, std::string> position_files;  // the path and format of each file of position deletes
  };

  explicit FileInventory(FileAccess& access) : access_(access) {}

  // Passes each file in `scope` to `visit`, from several threads. A manifest or manifest list that cannot be read is
  // passed with its fault. Throws kConfig for an encrypted table.
  Findings Visit(const Metadata& table, Scope scope, const NamedFileVisitor& visit);
  // Makes later visits skip this manifest list or manifest, and the files that it names.
  void Finish(const std::string& path) { finished_.insert(path); }

 private:
  class Walk;

  FileAccess& access_;
  std::set<std::string> finished_;
};

}  // namespace lakefeed::iceberg
