#pragma once

#include <functional>
#include <string>
#include <vector>

#include "storage/object_store.h"

// Files that a table no longer needs.
namespace lakefeed {

struct Leftover {
  std::string path;  // for FileAccess
  int64_t bytes = 0;
  int64_t modified_ms = 0;  // 0 for one that is known to have been committed
  bool goes_last = false;   // only once all the others have gone
};

// The end of a table's old versions.
struct Expiry {
  int64_t versions = 0;  // that leave its metadata
  std::vector<Leftover> files = {};
  // If set, must give true before a file is deleted. False means that the table has changed: plan again.
  std::function<bool()> record = nullptr;
};

// The objects below a table's root, less those in hidden folders and in other tables. Change feeds are not hidden.
std::vector<ObjectInfo> ListTableFiles(ObjectStore& root);

inline Leftover LeftoverOf(const ObjectStore& store, const ObjectInfo& object) {
  return {store.Describe(object.key), object.size, object.modified_ms};
}

}  // namespace lakefeed
