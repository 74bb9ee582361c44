#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "format/batch.h"
#include "table/hudi/table_config.h"

// Reads the completed instants that have left the active timeline.
namespace lakefeed::hudi {

struct ArchivedInstant {
  std::string time;
  std::string completed;  // empty in the first layout
  std::string action;
  std::function<Json()> details;  // only during the visit, and only if asked for
};

struct ArchiveQuery {
  // Files whose names end before this time are left out. After an upgrade from version 6 those can hold later
  // instants too, so only a query without it proves that one is absent.
  std::string from = {};
  bool wants_details = false;
};

// Roughly the newest first, until `visit` gives false. Throws kData, naming a file that is damaged.
void VisitArchive(ObjectStore& store, const TableConfig& config, const ArchiveQuery& query,
                  const std::function<bool(const ArchivedInstant&)>& visit);

// The first layout's log files, by their numbers.
std::multimap<int64_t, std::string> ListArchiveLogs(ObjectStore& store, const std::string& folder);

// The second layout's list of its Parquet files, which are named "<first time>_<last time>_<level>.parquet".
struct ArchiveManifest {
  static constexpr const char* kVersionName = "_version_";

  static ArchiveManifest LoadNewest(ObjectStore& store, const std::string& folder);
  static std::optional<ArchiveManifest> Load(ObjectStore& store, const std::string& folder, int64_t version);
  static std::string NameOf(int64_t version);
  std::string Encode() const;

  int64_t version = 0;                        // 0 before the first
  std::map<std::string, int64_t> files = {};  // with their sizes
};

// The columns of those files.
const Schema& ArchiveSchema();
// Gives one of them, with the first `columns` columns. False if it is gone.
bool ReadArchiveFile(ObjectStore& store, const std::string& key, size_t columns, const BatchConsumer& consume);

}  // namespace lakefeed::hudi
