#pragma once

#include <map>
#include <memory>
#include <set>

#include "target/files/file_names.h"
#include "target/files/open_file.h"
#include "target/partitioned_writer.h"
#include "target/target.h"

namespace lakefeed::files {

// The files that one run has open for one layout, from batch to batch, and the rules for closing them. An attempt that
// is not committed spoils them: they are then dropped, and closed as the last commit left them.
class OpenFiles {
 public:
  // Writes nothing until rows come. All arguments but the layout must outlive it.
  OpenFiles(WriteLayout layout, const TargetConfig& config, ObjectStore& data, Journal& journal, FileNames& names,
            const Runtime& runtime);

  const WriteLayout& layout() const { return layout_; }
  // The one that began last.
  Attempt attempt() const { return context_.attempt; }

  void Begin(const BatchTerms& terms);
  // Thread-safe.
  void Write(int worker, const RowBatch& rows) { writer_.Write(worker, rows); }
  // Makes all rows durable. Gives the files that were closed; the others have their entries ready.
  std::vector<PendingFile> End();
  std::vector<FileEntry> Entries() const;

  // Between batches: forgets the files whose time has come, and gives the time until the next one's does.
  int64_t DropDue();

 private:
  std::vector<OpenFile*> Files() const;
  int64_t DueMs(const OpenFile& file) const;
  std::set<const FileWriter*> ChooseToClose();
  void Save();

  const WriteLayout layout_;
  const Runtime& runtime_;
  OpenFile::Context context_;
  BadRowSink set_aside_;
  std::map<int64_t, int64_t> stash_bytes_;  // by batch, for the stashes in use
  PartitionedWriter writer_;
};

}  // namespace lakefeed::files
