#pragma once

#include <map>
#include <optional>
#include <string>

#include "table/delta/delta_log.h"
#include "table/move.h"

namespace lakefeed::delta {

// Makes the files of a log name a table's files where a move puts them. Const methods are thread-safe.
class LogRewriter {
 public:
  // The arguments must outlive it.
  LogRewriter(ObjectStore& source, const FileAccess& access, const MoveTerms& terms)
      : log_(source), access_(access), terms_(terms) {}

  // Whether it changed the action.
  bool Move(const std::string& name, Json& action) const;
  // Nothing if the text holds as it is. Throws Json::exception.
  std::optional<std::string> RewriteJson(std::string_view key, std::string_view text) const;
  // The same for a Parquet checkpoint or sidecar. Throws DamagedFile.
  std::optional<std::string> RewriteParquet(const ObjectInfo& file) const;

  // For the checkpoints that name it.
  void SetSidecarSize(std::string_view name, int64_t bytes) { sidecar_bytes_[std::string(name)] = bytes; }

 private:
  std::string NewPath(const std::string& uri) const;
  std::string NewVectorPath(const std::string& storage_type, const std::string& text) const;
  std::optional<int64_t> SidecarBytes(std::string_view uri) const;

  DeltaLog log_;  // not loaded
  const FileAccess& access_;
  const MoveTerms& terms_;
  std::map<std::string, int64_t> sidecar_bytes_;
};

}  // namespace lakefeed::delta
