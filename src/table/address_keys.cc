#include "table/address_keys.h"

namespace lakefeed {

void ReadStorage(YamlRef value, StorageOptions& options) {
  value.ForEachEntry([&](const std::string& key, YamlRef setting) { options.Set(key, setting.Text()); });
}

void ReadCatalog(YamlRef value, const std::string& folder, CatalogConfig& catalog) {
  catalog.base_folder = folder;
  value.ForEachEntry([&](const std::string& key, YamlRef setting) {
    if (!setting.is_map()) return catalog.Set(key, setting.Text());
    setting.ForEachEntry([&](const std::string& inner, YamlRef v) { catalog.Set(key + "." + inner, v.Text()); });
  });
  if (catalog.uri.empty()) throw Error(ErrorKind::kConfig, "the key 'uri' is missing");
}

void ReadMapPaths(YamlRef value, const std::string& folder, std::vector<PathMapping>& mappings) {
  value.ForEachItem([&](YamlRef item) {
    if (!item.is_map()) return mappings.push_back(PathMapping::Parse(item.Text(), folder));
    item.ForEachEntry(
        [&](const std::string& from, YamlRef to) { mappings.push_back({from, Location::Parse(to.Text(), folder)}); });
  });
}

}  // namespace lakefeed
