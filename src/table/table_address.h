#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/location.h"
#include "catalog/catalog_config.h"
#include "storage/storage_options.h"

namespace lakefeed {

class RangeCache;

// Reads what a table's metadata places at or below `from`, from `to`.
struct PathMapping {
  std::string from;  // as the metadata spells it
  Location to;

  // "OLD=NEW". Throws kConfig.
  static PathMapping Parse(std::string_view text, std::string_view base_folder = {});
};

// Where a table is, or is to be, and how to reach it.
struct TableAddress {
  // The folder; or, for reading Iceberg, one metadata file. With a catalog it may be empty.
  Location path;
  std::string table;  // "namespace.name" in the catalog
  CatalogConfig catalog;
  StorageOptions storage;
  std::string format;                 // empty: what is there, else delta
  std::string preferred_format = {};  // without `format`, which to open where a folder holds several
  std::vector<PathMapping> map_paths;
  // What to do about history that is gone, if not to read a newer version.
  std::string way_out = {};
  // If set, keeps what is read of remote data files.
  std::shared_ptr<RangeCache> copies = nullptr;

  bool has_catalog() const { return !catalog.uri.empty(); }
  // Names the table in a message.
  std::string Describe() const { return has_catalog() ? table : path.ToString(); }
  // Throws kConfig unless the parts belong together.
  void Check() const;
};

}  // namespace lakefeed
