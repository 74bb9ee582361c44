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

// Redirects paths: a file that a table's metadata places at or below `from` is read from `to` instead.
struct PathMapping {
  std::string from;  // as the metadata spells it
  Location to;

  // Parses "OLD=NEW". A relative NEW starts at `base_folder`. Throws kConfig.
  static PathMapping Parse(std::string_view text, std::string_view base_folder = {});
};

// Where a table is, or is to be, and how to reach it.
struct TableAddress {
  // The table's folder or, for reading Iceberg, one metadata file. With a catalog it may be empty.
  Location path;
  std::string table;  // "namespace.name" in the catalog
  CatalogConfig catalog;
  StorageOptions storage;
  std::string format;                 // if empty, the format of the table that is there, or delta if none is
  std::string preferred_format = {};  // without `format`, which to open where a folder holds several
  std::vector<PathMapping> map_paths;
  // The advice that an error gives when needed history is gone. If empty, it says to read a newer version or restore.
  std::string way_out = {};
  // If set, caches the bytes that are read from remote data files.
  std::shared_ptr<RangeCache> copies = nullptr;

  bool has_catalog() const { return !catalog.uri.empty(); }
  // Names the table in a message.
  std::string Describe() const { return has_catalog() ? table : path.ToString(); }
  // Throws kConfig unless `table`, `catalog` and `format` are valid together.
  void Check() const;
};

}  // namespace lakefeed
