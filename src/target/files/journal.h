#pragma once

#include <functional>
#include <memory>

#include "storage/numbered_log.h"
#include "target/files/record.h"

namespace lakefeed::files {

// One pipeline's numbered records, and the objects that stand beside them. One thread at a time, unless a method says
// otherwise.
class Journal {
 public:
  // Below the pipeline's folder in the target.
  static constexpr std::string_view kFolder = "files";

  // `store` is rooted at that folder. `data` is the target, and must outlive the journal.
  Journal(std::shared_ptr<ObjectStore> store, ObjectStore& data)
      : store_(std::move(store)), data_(data), log_(*store_, {"", 20, ".record"}) {}

  ObjectStore& store() const { return *store_; }
  // As of the last Refresh or Append; numbered -1 if there is none.
  const Record& newest() const { return newest_; }
  // Throws kData if the newest record is damaged.
  void Refresh();
  // The atomic step of a commit. False if another run has taken that number or a later one.
  [[nodiscard]] bool Append(Record next);

  static std::string StashKey(Attempt attempt);
  // Begins an upload in the target, with a note by which it is aborted if the attempt is not committed. Thread-safe.
  std::string BeginUpload(const std::string& key, Attempt attempt);
  // What a batch has read is kept for as long as a file with its rows is not visible.
  void RecordInputs(Attempt attempt, const std::vector<std::string>& names);
  std::vector<std::string> InputsOf(const FileEntry& file) const;

  // Only after our own Append, once its closed files are published: removes all that no later record can name.
  void RemoveGarbage();
  // For an attempt that never came to its commit.
  void Abandon(Attempt attempt);
  // Aborts what such attempts had begun to write here.
  void AbortOwnUploads(const std::function<bool(Attempt)>& has_lost);

 private:
  // Also deletes the notes that it is done with. A note without an id is of a run that never heard the id.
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
