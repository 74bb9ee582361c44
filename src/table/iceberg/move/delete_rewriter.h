#pragma once

#include <functional>
#include <optional>
#include <string>

#include "table/file_access.h"

// Rewrites position deletes so that they name the new paths of their data files.
namespace lakefeed::iceberg {

// Gives the new path of a data file.
using PathChange = std::function<std::string(const std::string&)>;

// The new contents of a delete file.
struct RewrittenDeletes {
  std::string bytes;
  bool has_changed = false;  // some path differs from before
  // The least and the greatest data file path. Set only for a Parquet file that has rows.
  std::optional<std::string> lower_path = {};
  std::optional<std::string> upper_path = {};
};

// Rewrites a Parquet file of position deletes. Keeps all its columns, and sorts its rows by their new paths. Throws
// DamagedFile.
RewrittenDeletes RewritePositions(const FileAccess::OpenFile& file, const PathChange& change);
// Rewrites a Puffin file of deletion vectors. Only the footer changes, so each vector keeps its offset. Throws kConfig
// if the footer is compressed, and DamagedFile or Json::exception if it is damaged.
RewrittenDeletes RewritePuffin(std::string bytes, const PathChange& change);

}  // namespace lakefeed::iceberg
