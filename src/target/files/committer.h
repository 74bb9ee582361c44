#pragma once

#include <set>

#include "storage/runtime.h"
#include "target/files/journal.h"

namespace lakefeed::files {

// Commits one run's records to the journal, and publishes their closed files, that is, makes them visible. No record
// follows one whose files are not published, so only the newest can have work left. One thread at a time.
class Committer {
 public:
  // All arguments must outlive the Committer.
  Committer(Journal& journal, ObjectStore& data, const std::string& pipeline, const Runtime& runtime);

  // Sets the store of the watermark: the pipeline's folder of progress. Call it before any other method.
  void KeepWatermarkIn(std::shared_ptr<ObjectStore> progress) { progress_ = std::move(progress); }
  // From now on, lost files and missing records are passed over instead of throwing kData.
  void AcceptLosses() { accepts_losses_ = true; }
  // The closed files of the newest record that are not known to be published.
  std::vector<FileEntry> OwedFiles() const;
  // Whether any record has been published, even one that is gone.
  bool HasPublished() const { return ReadWatermark().record >= 0; }

  // Publishes what earlier runs left unpublished. Files that they left open are closed first, with a new record, since
  // those runs may still be sending parts. Throws kData if a published record or a file is lost.
  void Recover();
  // Throws kSuperseded if another run has closed our files.
  void RequireOwnFiles() const;
  // Commits `next` and publishes its closed files. Any file that the newest record has open, and `next` lacks, is
  // closed as that record has it. Returns false if another run came first. Throws kData if a file is lost.
  [[nodiscard]] bool Commit(Record next);
  // Commits a record with no new rows that leaves open only the files with these keys. Returns the files that it closed
  // and published. Throws kSuperseded if another run has taken over.
  std::vector<FileEntry> CloseAllBut(const std::set<std::string>& keys);
  // Removes what the newest record has made needless, if this run wrote that record and has published its files.
  void RemoveGarbage();

 private:
  // How far publishing has come, so that a file which a reader has since moved is not made again.
  struct Watermark {
    int64_t record = -1;
    std::set<std::string> owed = {};  // the keys of that record's files that are not yet published
  };

  // Throws kData if the watermark is damaged.
  Watermark DecodeWatermark(const std::optional<std::string>& bytes) const;
  Watermark ReadWatermark() const;
  void AdvanceWatermark(const Watermark& reached);
  bool IsNewestPublished() const;
  void PublishNewest();
  [[noreturn]] void ThrowSuperseded() const;

  Journal& journal_;
  ObjectStore& data_;
  const std::string& pipeline_;
  const Runtime& runtime_;
  const uint64_t run_;
  std::shared_ptr<ObjectStore> progress_;
  // The numbers of the last record whose files were published, and of the last after which garbage was removed.
  int64_t published_ = -1;
  int64_t collected_ = -1;
  bool has_open_files_ = false;
  bool accepts_losses_ = false;
};

}  // namespace lakefeed::files
