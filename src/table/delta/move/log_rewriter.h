#pragma once

#include <map>
#include <optional>
#include <string>

#include "table/delta/delta_log.h"
#include "table/move.h"

namespace lakefeed::delta {

// Rewrites the paths in a Delta log's files so that they name the table's files at their new place. Const methods are
// thread-safe.
class LogRewriter {
 public:
  // The arguments must outlive the rewriter.
  LogRewriter(ObjectStore& source, const FileAccess& access, const MoveTerms& terms)
      : log_(source), access_(access), terms_(terms) {}

  // Rewrites the paths in one action, and returns whether the action changed.
  bool Move(const std::string& name, Json& action) const;
  // The new text of a JSON commit, checkpoint or checksum file; nothing if it needs no change. Throws Json::exception.
  std::optional<std::string> RewriteJson(std::string_view key, std::string_view text) const;
  // The new bytes of a Parquet checkpoint or sidecar; nothing if it needs no change. Throws DamagedFile.
  std::optional<std::string> RewriteParquet(const ObjectInfo& file) const;

  // Records a sidecar's size at the destination, for rewriting the checkpoints that name it.
  void SetSidecarSize(std::string_view name, int64_t bytes) { sidecar_bytes_[std::string(name)] = bytes; }

 private:
  std::string NewPath(const std::string& uri) const;
  std::string NewVectorPath(const std::string& storage_type, const std::string& text) const;
  std::optional<int64_t> SidecarBytes(std::string_view uri) const;

  DeltaLog log_;  // never loaded; used only for its store and to resolve paths
  const FileAccess& access_;
  const MoveTerms& terms_;
  std::map<std::string, int64_t> sidecar_bytes_;
};

}  // namespace lakefeed::delta
