#pragma once

#include <functional>
#include <optional>
#include <string>

#include "table/file_access.h"

// Gives position deletes the new paths of their data files. Both throw DamagedFile.
namespace lakefeed::iceberg {

using PathChange = std::function<std::string(const std::string&)>;

struct RewrittenDeletes {
  std::string bytes;
  bool has_changed = false;
  // The least and the greatest path in a Parquet file that has rows.
  std::optional<std::string> lower_path = {};
  std::optional<std::string> upper_path = {};
};

// Keeps all columns, and the rows in the order of their paths.
RewrittenDeletes RewritePositions(const FileAccess::OpenFile& file, const PathChange& change);
// Changes the footer alone, so each vector keeps its offset. Throws kConfig if that is compressed.
RewrittenDeletes RewritePuffin(std::string bytes, const PathChange& change);

}  // namespace lakefeed::iceberg
