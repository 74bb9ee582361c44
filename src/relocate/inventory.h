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

// Up to this many objects are looked up one by one. For more, the folder is listed.
inline constexpr size_t kLookupsMax = 200;

// The files that a table's metadata names, each once, together with what the stores say of them. Each file is found by
// the key that Placement gives it, and takes about 400 bytes of memory.
class Inventory {
 public:
  // What is known of one file.
  struct File {
    Need need = Need::kOptional;  // the greatest need with which the metadata names the file
    Carriage carriage = Carriage::kCopied;
    bool is_parquet = false;
    bool is_outside = false;                // the file is not below the table's root
    bool is_done = false;                   // an earlier round of the relocation has dealt with the file
    bool may_be_there = false;              // the destination may have a copy already
    int64_t recorded_bytes = -1;            // the size that the metadata states, or -1
    int64_t rows = -1;                      // the row count that the metadata states, or -1
    std::optional<ObjectInfo> object = {};  // what Look found, with an empty key; nothing if the file is missing
    std::string fault = {};                 // why the file cannot be used although it exists
    std::string elsewhere = {};             // the file's location, unless that is its key below the root
  };
  // A file's key below the root, and what is known of the file.
  using Entry = std::pair<const std::string, File>;

  // The arguments must outlive the inventory.
  Inventory(FileAccess& access, const Placement& placement) : access_(access), placement_(placement) {}

  // Adds a file, or merges `named` into what is known of it. Throws kConfig if two different files would get the same
  // key. Several threads may call Add at once.
  void Add(const NamedFile& named);
  // Looks up the object of each file that is not done yet, and returns those files, sorted by key.
  std::vector<Entry*> Look();
  // Forgets the files that are not done yet.
  void DropUndone();

  // Null if no file has this key.
  File* Find(const std::string& key);
  void ForEach(const std::function<void(const Entry&)>& visit) const;
  // Where the file is at the source.
  Location PlaceOf(const Entry& entry) const;
  // The store that holds an entry's object, and the object with its key in that store.
  std::pair<std::shared_ptr<ObjectStore>, ObjectInfo> Reach(const Entry& entry) const;
  // Counts the rows of a Parquet file: by decoding them if `decodes`, and otherwise from the footer. Throws
  // DamagedFile.
  int64_t CountRows(const Entry& entry, bool decodes) const;

 private:
  FileAccess& access_;
  const Placement& placement_;
  std::mutex mutex_;
  std::unordered_map<std::string, File> files_;
};

// Returns part of a message, such as "has 5 bytes, where the table records 7". `unit` is in the singular.
std::string DescribeMismatch(int64_t found, int64_t recorded, std::string_view unit);

}  // namespace lakefeed::relocate
