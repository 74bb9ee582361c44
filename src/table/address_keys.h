#pragma once

#include <string>
#include <vector>

#include "base/yaml_value.h"
#include "table/table_address.h"

namespace lakefeed {

// Readers for the keys of a pipeline file that say how a table or a folder is reached. `folder` is where relative paths
// start. Each throws kConfig.

void ReadStorage(YamlRef value, StorageOptions& options);
void ReadCatalog(YamlRef value, const std::string& folder, CatalogConfig& catalog);
// Takes a list of OLD=NEW, or a mapping.
void ReadMapPaths(YamlRef value, const std::string& folder, std::vector<PathMapping>& mappings);

}  // namespace lakefeed
