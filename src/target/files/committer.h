#pragma once

#include <set>

#include "storage/runtime.h"
#include "target/files/journal.h"

namespace lakefeed::files {

// Commits one run's records, and publishes their closed files. No record follows one whose files are not published, so
// only the newest can have work left. One thread at a time.
class Committer {
 public:
  // All arguments must outlive it.
  Committer(Journal& journal, ObjectStore& data, const std::string& pipeline, const Runtime& runtime);

  // The pipeline's folder of progress, which must be given before all else.
  void KeepWatermarkIn(std::shared_ptr<ObjectStore> progress) { progress_ = std::move(progress); }
  void AcceptLosses() { accepts_losses_ = true; }
  // The closed files of the newest record that are not known to be published.
  std::vector<FileEntry> OwedFiles() const;
  // Whether any record has been published, even one that is gone.
  bool HasPublished() const { return ReadWatermark().record >= 0; }

  // Closes the files that earlier runs left open, since they may still be sending parts, and publishes them.
  void Recover();
  // Throws kSuperseded if another run has closed our files.
  void RequireOwnFiles() const;
  // Commits `next` with the files that it has. All others that the newest record has open are closed as they are there.
  // False if another run came first. Throws kData if a file is lost.
  [[nodiscard]] bool Commit(Record next);
  // The same with no new rows, leaving open only the files with these keys. Gives those that it has closed.
  std::vector<FileEntry> CloseAllBut(const std::set<std::string>& keys);
  // Removes what our last record has made needless.
  void RemoveGarbage();

 private:
  // How far publishing has come, so that a file which a reader has since moved is not made again.
  struct Watermark {
    int64_t record = -1;
    std::set<std::string> owed = {};  // the keys of that record's files that are left
  };

  // Throws kData if it is damaged.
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
  // Numbers of records.
  int64_t published_ = -1;
  int64_t collected_ = -1;
  bool has_open_files_ = false;
  bool accepts_losses_ = false;
};

}  // namespace lakefeed::files
