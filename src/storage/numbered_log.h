#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "storage/object_store.h"

namespace lakefeed {

// A log of objects that are named by number, such as 00000007.json, in one folder of a store. An entry is created only
// if its number is free, so of two writers that have read the same newest entry, one wins. One thread at a time.
//
// Old entries are deleted, which frees their numbers again. A writer that was paused for long can therefore succeed in
// appending an entry that is not the newest. Its entry counts only if a later listing finds no higher number.
class NumberedLog {
 public:
  // How entries are named: the folder, the number padded with zeros to `digits`, and the suffix.
  struct Naming {
    std::string folder;  // empty, or ending in '/'
    int digits = 0;
    std::string suffix;
  };
  struct Entry {
    int64_t number = 0;
    std::string bytes;
  };

  // `store` must outlive the log.
  NumberedLog(ObjectStore& store, Naming naming) : store_(&store), naming_(std::move(naming)) {}

  std::string KeyOf(int64_t number) const;
  // The highest number that was last listed or appended; -1 if there is none.
  int64_t highest() const { return numbers_.empty() ? -1 : *numbers_.rbegin(); }

  // Lists the folder, but not its subfolders, and remembers which entries and other keys it holds.
  void List();
  // Lists the folder, and reads the newest entry. Gives nothing if the log is empty, or if that entry is number
  // `known`.
  std::optional<Entry> ReadNewest(int64_t known);
  // Creates an entry durably. Returns false if another entry has that number.
  [[nodiscard]] bool Append(int64_t number, std::string_view bytes);

  // Forgets the entries numbered `newest - kept` or lower, and returns their keys, oldest first, for the caller to
  // delete.
  std::vector<std::string> TakeOldKeys(int64_t newest, int64_t kept);
  // Returns the keys in the last listing that are not entries of the log. A second call returns none.
  std::vector<std::string> TakeOtherKeys() { return std::exchange(other_keys_, {}); }

 private:
  ObjectStore* store_;
  Naming naming_;
  std::set<int64_t> numbers_;
  std::vector<std::string> other_keys_;
};

}  // namespace lakefeed
