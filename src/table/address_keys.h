#pragma once

#include <string>
#include <vector>

#include "base/yaml_value.h"
#include "table/table_address.h"

namespace lakefeed {

// Readers for the keys of a pipeline file that say how a table or a folder is reached.

// Reads a mapping of storage keys into `options`. Throws kConfig.
void ReadStorage(YamlRef value, StorageOptions& options);
// Reads a mapping of catalog keys into `catalog`. Relative paths start at `folder`. Throws kConfig, also if `uri` is
// missing.
void ReadCatalog(YamlRef value, const std::string& folder, CatalogConfig& catalog);
// Appends path mappings, given as a list of OLD=NEW or as a YAML mapping. Relative paths start at `folder`. Throws
// kConfig.
void ReadMapPaths(YamlRef value, const std::string& folder, std::vector<PathMapping>& mappings);

}  // namespace lakefeed
