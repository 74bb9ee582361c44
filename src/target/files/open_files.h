#pragma once

#include <map>
#include <memory>
#include <set>

#include "target/files/file_names.h"
#include "target/files/open_file.h"
#include "target/partitioned_writer.h"
#include "target/target.h"

namespace lakefeed::files {

// The files that one run has open for one layout, from batch to batch, and the rules for closing them. After an attempt
// that is not committed they may hold its rows, so this object is then dropped, and the files are closed as the last
// commit left them.
class OpenFiles {
 public:
  // Writes nothing until rows come. All arguments but the layout must outlive this object.
  OpenFiles(WriteLayout layout, const TargetConfig& config, ObjectStore& data, Journal& journal, FileNames& names,
            const Runtime& runtime);

  const WriteLayout& layout() const { return layout_; }
  // The attempt of the last Begin.
  Attempt attempt() const { return context_.attempt; }

  // Starts an attempt at a batch.
  void Begin(const BatchTerms& terms);
  // Writes rows of the layout's schema. Thread-safe.
  void Write(int worker, const RowBatch& rows) { writer_.Write(worker, rows); }
  // Ends the attempt, and makes all its rows durable. Returns the files that were closed; Entries has the others.
  std::vector<PendingFile> End();
  // The entries of the files that stay open, as of the last End.
  std::vector<FileEntry> Entries() const;

  // Forgets the files that are due to be closed, and returns the milliseconds until the next is due, or INT64_MAX. Call
  // it between batches.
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
