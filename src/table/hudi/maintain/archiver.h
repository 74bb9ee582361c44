#pragma once

#include <string>
#include <vector>

#include "table/file_access.h"
#include "table/hudi/timeline.h"

namespace lakefeed::hudi {

// Keeps the active timeline short, as the options hoodie.keep.max.commits, hoodie.keep.min.commits and
// hoodie.archive.automatic ask. It never archives an instant that a reader or another writer still needs on the active
// timeline.
class Archiver {
 public:
  // Throws kConfig if archiving is on and hoodie.keep.min.commits is below 1, or not below hoodie.keep.max.commits.
  static void RequireSound(const TableConfig& options);

  // The arguments must outlive the archiver.
  Archiver(Timeline& timeline, FileAccess& access, const Runtime& runtime)
      : timeline_(timeline), access_(access), runtime_(runtime) {}

  // If the active timeline is too long, moves its oldest instants to the archive, under the table's lock. Does nothing
  // for a table that has a metadata table. `refresh` must bring the timeline up to date.
  void ArchiveIfDue(const TableConfig& options, const std::function<void()>& refresh);

 private:
  std::vector<Instant> Choose(const TableConfig& options);
  // Why a completed write must stay on the active timeline; empty if it may be archived.
  std::string ReasonToKeep(const Instant& write, const Instant& next);
  bool ReplacedFilesRemain(const Instant& write);

  Timeline& timeline_;
  FileAccess& access_;
  const Runtime& runtime_;
  // a replace commit, and a file that it replaced which was last seen to exist
  std::pair<std::string, std::string> remaining_;
};

}  // namespace lakefeed::hudi
