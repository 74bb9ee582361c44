#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "source/files/after_load.h"
#include "source/files/file_finder.h"
#include "source/files/file_ledger.h"
#include "source/source.h"

namespace lakefeed {

// A file with bytes that are yet to be read.
struct QueuedFile {
  ObjectInfo object;
  bool settled = true;
  int looks = 0;  // earlier ones that found it unsettled
  int64_t unread_bytes = 0;
};

// Compares listings with the ledger, to know which files are waiting. It keeps a backlog from batch to
// batch, so that a folder is listed again only once that is read.
class FileQueue {
 public:
  // All arguments must outlive it.
  FileQueue(const FileSourceConfig& config, const FileFinder& finder, FileLedger& ledger, SourceMode mode,
            const Runtime& runtime);

  // Follows the loading of the ledger. `full_listing_ms` is as last stored.
  void Resume(int64_t full_listing_ms);
  // The time of the last full listing, or 0 if a restart must not rely on it.
  int64_t full_listing_ms() const;

  // Looks for files, unless some are waiting. Throws kData if loaded bytes were replaced and the policy is to fail.
  void Refill();
  // In the order of their names.
  const std::deque<QueuedFile>& waiting() const { return waiting_; }
  Backlog backlog() const;
  // As of the last full listing: some of the loaded files are gone, and not all.
  bool has_lost_files() const { return has_lost_files_; }
  int64_t listing_ms() const { return listing_ms_; }
  int64_t UnreadBytes(const ObjectInfo& object) const;

  // What became of a file that a batch took.
  struct Outcome {
    QueuedFile file;
    bool look_again = false;  // it was left, whole or in part, because it was changing
    bool vanished = false;
  };
  // Replaces the first waiting files, once the ledger has their new entries.
  void Advance(const std::vector<Outcome>& outcomes);
  // Forgets the waiting files, so that the next Refill finds them again with any newer ones.
  void Clear();

  // What another process needs, beside a batch's own files, to commit that batch.
  struct Remainder {
    Backlog backlog;
    int64_t full_listing_ms = 0;
    FileUpdates recorded = {};  // what looking has put in the ledger
  };
  Remainder RemainderAfter(size_t files) const;
  // In place of Refill.
  void Restore(std::deque<QueuedFile> files, Remainder remainder);

  // Has the loaded files that `after_load` is yet to take away.
  FileDisposer& disposer() { return disposer_; }
  const FileDisposer& disposer() const { return disposer_; }

  // Waits until the file would have settled, and returns whether it has.
  bool AwaitSettling(const ObjectInfo& object) const;

 private:
  struct Unsettled {
    ObjectInfo object;
    int64_t seen_ms = 0;  // when this version was first seen
    int looks = 0;
  };
  struct Sorting;

  int64_t SettlesAt(const ObjectInfo& object) const;
  void SleepUntilSettled(const ObjectInfo& object) const;
  void ListInto(Sorting& sorting);
  void RecheckUnsettled(Sorting& sorting, const std::string& up_to_key);
  void Sort(ObjectInfo object, Sorting& sorting) const;
  void ResolveChanged(Sorting& sorting);
  // Gives the entry that a changed file goes on with, or nothing if what was loaded of it is replaced.
  std::optional<FileEntry> Verify(const ObjectInfo& object) const;
  void OnReplaced(const QueuedFile& file, Sorting& sorting);
  void Record(const std::string& key, const FileEntry& entry);
  void Hold(const QueuedFile& file);
  void ReportVanished(const Sorting& sorting);

  const FileSourceConfig& config_;
  const FileFinder& finder_;
  FileLedger& ledger_;
  const SourceMode mode_;
  const Runtime& runtime_;
  FileDisposer disposer_;

  std::deque<QueuedFile> waiting_;
  int64_t waiting_bytes_ = 0;
  Backlog unlisted_;      // that another process has seen
  FileUpdates recorded_;  // since the last batch
  std::map<std::string, Unsettled> unsettled_;
  std::set<std::string> half_read_;
  std::string last_key_;  // the greatest in the ledger
  bool has_listed_ = false;
  bool has_lost_files_ = false;
  int64_t listing_ms_ = 0;
  int64_t full_listing_at_ms_ = 0;
};

}  // namespace lakefeed
