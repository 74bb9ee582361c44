#pragma once

#include <string>
#include <vector>

#include "table/file_access.h"
#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// Keeps the active timeline short, by the options hoodie.keep.max.commits, hoodie.keep.min.commits and
// hoodie.archive.automatic. It leaves every instant that a reader or another writer still needs there.
class Archiver {
 public:
  // Throws kConfig if the options do not make sense.
  static void RequireSound(const TableConfig& options);

  Archiver(Timeline& timeline, FileAccess& access, const Runtime& runtime)
      : timeline_(timeline), access_(access), runtime_(runtime) {}

  // `refresh` brings the timeline up to date.
  void ArchiveIfDue(const TableConfig& options, const std::function<void()>& refresh);

 private:
  std::vector<Instant> Choose(const TableConfig& options);
  // Why a completed write must stay, or empty.
  std::string ReasonToKeep(const Instant& write, const Instant& next);
  bool ReplacedFilesRemain(const Instant& write);

  Timeline& timeline_;
  FileAccess& access_;
  const Runtime& runtime_;
  std::pair<std::string, std::string> remaining_;  // an instant, and a file that it replaced
};

}  // namespace lakefeed::hudi
