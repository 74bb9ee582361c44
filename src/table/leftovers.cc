#include "table/leftovers.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "table/table.h"

namespace lakefeed {
namespace {

// A partition column's name may start like a hidden folder's.
bool IsHiddenFolder(std::string_view name) {
  return name.starts_with('.') || (name.starts_with('_') && !name.contains('=') && name != "_change_data");
}

// Calls `test` with the end of each folder of a key.
bool AnyFolder(std::string_view key, const std::function<bool(size_t end)>& test) {
  for (size_t slash = key.find('/'); slash != std::string_view::npos; slash = key.find('/', slash + 1)) {
    if (test(slash + 1)) return true;
  }
  return false;
}

}  // namespace

std::vector<ObjectInfo> ListTableFiles(ObjectStore& root) {
  std::vector<ObjectInfo> files;
  std::vector<std::string> folders;
  root.List({.on_folder = [&](std::string folder) { folders.push_back(std::move(folder)); }},
            [&](ObjectInfo object) { files.push_back(std::move(object)); });
  for (const std::string& folder : folders) {
    if (!IsHiddenFolder(folder.substr(0, folder.size() - 1))) files.append_range(ListSorted(root, {.folder = folder}));
  }
  std::set<std::string, std::less<>> other_tables;
  for (const ObjectInfo& file : files) {
    AnyFolder(file.key, [&](size_t end) {
      const std::string_view below = std::string_view(file.key).substr(end);
      // The last two mark a folder of plain files that a pipeline or Spark writes.
      if (!TableFormatMarkedBy(below).empty() || below.starts_with("_lakefeed/") ||
          below.starts_with("_spark_metadata/"))
        other_tables.insert(file.key.substr(0, end));
      return false;
    });
  }
  std::erase_if(files, [&](const ObjectInfo& file) {
    const std::string_view key = file.key;
    return BaseName(key).starts_with('.') || BaseName(key).starts_with('_') || AnyFolder(key, [&](size_t end) {
             return IsHiddenFolder(BaseName(key.substr(0, end - 1))) || other_tables.contains(key.substr(0, end));
           });
  });
  return files;
}

}  // namespace lakefeed
