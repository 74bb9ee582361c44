#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "table/file_access.h"
#include "table/named_file.h"
#include "table/placement.h"

namespace lakefeed::relocate {

// Up to so many objects are asked for one by one; more are found by a listing.
inline constexpr size_t kLookupsMax = 200;

// The files that a table names, each once, beside what its stores hold. A file takes about 400 bytes.
class Inventory {
 public:
  struct File {
    Need need = Need::kOptional;
    Carriage carriage = Carriage::kCopied;
    bool is_parquet = false;
    bool is_outside = false;
    bool is_done = false;       // an earlier round has dealt with it
    bool may_be_there = false;  // at the destination
    int64_t recorded_bytes = -1;
    int64_t rows = -1;
    std::optional<ObjectInfo> object = {};  // without its key
    std::string fault = {};                 // why an object that is there cannot be used
    std::string elsewhere = {};             // its location, unless that is its key below the root
  };
  using Entry = std::pair<const std::string, File>;

  // The arguments must outlive it.
  Inventory(FileAccess& access, const Placement& placement) : access_(access), placement_(placement) {}

  // Thread-safe.
  void Add(const NamedFile& named);
  // Finds the objects of the files that are not settled, and gives those files in the order of their keys.
  std::vector<Entry*> Look();
  void DropUndone();

  File* Find(const std::string& key);
  void ForEach(const std::function<void(const Entry&)>& visit) const;
  Location PlaceOf(const Entry& entry) const;
  // The store that holds an entry's object, and that object under its key there.
  std::pair<std::shared_ptr<ObjectStore>, ObjectInfo> Reach(const Entry& entry) const;
  // The rows of a Parquet file, by its footer or by decoding them. Throws DamagedFile.
  int64_t CountRows(const Entry& entry, bool decodes) const;

 private:
  FileAccess& access_;
  const Placement& placement_;
  std::mutex mutex_;
  std::unordered_map<std::string, File> files_;
};

// "has 5 bytes, where the table records 7".
std::string DescribeMismatch(int64_t found, int64_t recorded, std::string_view unit);

}  // namespace lakefeed::relocate
