#pragma once

#include <functional>
#include <string>
#include <vector>

#include "storage/object_store.h"

// Files that a table no longer needs.
namespace lakefeed {

// A file that maintenance may delete.
struct Leftover {
  std::string path;  // for FileAccess
  int64_t bytes = 0;
  int64_t modified_ms = 0;  // 0 if the file is known to have been committed
  bool goes_last = false;   // delete this file only after all the others
};

// A plan to expire a table's old versions: first call `record`, and then delete `files`.
struct Expiry {
  int64_t versions = 0;  // how many versions leave the table's metadata
  std::vector<Leftover> files = {};
  // Stores the expiry in the table's metadata. If set, it must return true before any file is deleted. False means that
  // the table has changed, and the expiry must be planned again.
  std::function<bool()> record = nullptr;
};

// Lists the objects below a table's root, except hidden files and those in hidden folders or nested tables. The change
// feed's folder does not count as hidden.
std::vector<ObjectInfo> ListTableFiles(ObjectStore& root);

inline Leftover LeftoverOf(const ObjectStore& store, const ObjectInfo& object) {
  return {store.Describe(object.key), object.size, object.modified_ms};
}

}  // namespace lakefeed
