#pragma once

#include <functional>
#include <memory>

#include "storage/numbered_log.h"
#include "target/files/record.h"

namespace lakefeed::files {

// One pipeline's numbered records, and the objects beside them: stashes, intent records and lists of inputs. One thread
// at a time, unless a method says otherwise.
class Journal {
 public:
  // The journal's folder, below the pipeline's folder in the target.
  static constexpr std::string_view kFolder = "files";

  // `store` is rooted at the journal's folder. `data` is the target, and must outlive the journal.
  Journal(std::shared_ptr<ObjectStore> store, ObjectStore& data)
      : store_(std::move(store)), data_(data), log_(*store_, {"", 20, ".record"}) {}

  ObjectStore& store() const { return *store_; }
  // The newest record, as of the last Refresh or Append. Its number is -1 if there is none.
  const Record& newest() const { return newest_; }
  // Reads the newest record. Throws kData if it is damaged.
  void Refresh();
  // Stores `next`, which is the atomic step of a commit. Returns false if another run has taken that number or a later
  // one.
  [[nodiscard]] bool Append(Record next);

  static std::string StashKey(Attempt attempt);
  // Begins an upload in the target, and returns its id. First stores an intent record, by which the upload is aborted
  // if the attempt is not committed. Thread-safe.
  std::string BeginUpload(const std::string& key, Attempt attempt);
  // Stores the names of what a batch has read. They are kept for as long as a file with its rows is not visible.
  void RecordInputs(Attempt attempt, const std::vector<std::string>& names);
  // What RecordInputs stored for all the batches that gave a file its rows.
  std::vector<std::string> InputsOf(const FileEntry& file) const;

  // Removes all that no later record can name. Call it only after this run's own Append, once that record's closed
  // files are published.
  void RemoveGarbage();
  // Aborts the uploads and deletes the stash of an attempt that never tried to commit.
  void Abandon(Attempt attempt);
  // Aborts the uploads into the journal's own folder of the attempts that `has_lost` accepts.
  void AbortOwnUploads(const std::function<bool(Attempt)>& has_lost);

 private:
  // Aborts the uploads that these intent records name, and deletes the records that it is done with. A record without
  // an upload id is from a run that never learnt the id; its upload is found by key, if `may_abort_by_key` allows.
  void AbortIntended(const std::vector<std::string>& intents,
                     const std::function<bool(std::string_view)>& may_abort_by_key);
  void Delete(const std::vector<std::string>& keys);

  std::shared_ptr<ObjectStore> store_;
  ObjectStore& data_;
  NumberedLog log_;
  Record newest_;
  int64_t inputs_removed_before_ = 0;
};

}  // namespace lakefeed::files
