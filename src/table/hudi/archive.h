#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "format/batch.h"
#include "table/hudi/table_config.h"

// Reads the completed instants that have left the active timeline. The archive is log files in the first timeline
// layout (table version 6), and Parquet files in the second (versions 8 and 9).
namespace lakefeed::hudi {

// A completed instant, as the archive has it.
struct ArchivedInstant {
  std::string time;
  std::string completed;  // the completion time; empty in the first timeline layout
  std::string action;
  std::function<Json()> details;  // decodes its metadata; valid only during the visit, and with `wants_details`
};

// What VisitArchive has to read.
struct ArchiveQuery {
  // Archive files whose names end before this time are skipped. After an upgrade from table version 6 such files can
  // hold later instants too, so only a query without `from` proves that an instant is absent.
  std::string from = {};
  bool wants_details = false;  // the visitor will call ArchivedInstant::details
};

// Visits archived instants, roughly the newest first, until `visit` returns false. If an archiver merges files
// meanwhile, an instant may be visited twice. Throws kData, naming the file, if one is damaged or missing.
void VisitArchive(ObjectStore& store, const TableConfig& config, const ArchiveQuery& query,
                  const std::function<bool(const ArchivedInstant&)>& visit);

// The keys of the archive's log files in the first timeline layout, by their numbers.
std::multimap<int64_t, std::string> ListArchiveLogs(ObjectStore& store, const std::string& folder);

// The list of the archive's Parquet files in the second timeline layout. The files are named "<first time>_<last
// time>_<level>.parquet".
struct ArchiveManifest {
  // The file that holds the number of the newest manifest.
  static constexpr const char* kVersionName = "_version_";

  // The newest manifest in the archive's folder, or an empty one if there is none. Throws kData if it is damaged or
  // missing.
  static ArchiveManifest LoadNewest(ObjectStore& store, const std::string& folder);
  // Nothing if there is no manifest with this version. Throws kData if it is damaged.
  static std::optional<ArchiveManifest> Load(ObjectStore& store, const std::string& folder, int64_t version);
  static std::string NameOf(int64_t version);
  std::string Encode() const;

  int64_t version = 0;                        // 0 if no manifest has been written yet
  std::map<std::string, int64_t> files = {};  // each file's name and size
};

// The columns of the archive's Parquet files.
const Schema& ArchiveSchema();
// Passes the rows of one of the archive's Parquet files to `consume`, with the first `columns` columns of
// ArchiveSchema. Returns false if the file is gone, and throws kData if it is damaged.
bool ReadArchiveFile(ObjectStore& store, const std::string& key, size_t columns, const BatchConsumer& consume);

}  // namespace lakefeed::hudi
