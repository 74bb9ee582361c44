#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/numbered_log.h"

namespace lakefeed::hudi {

// A commit that is certain to be published, by its own run or by the next, unless another writer first rolls it back,
// or changes a type that it needs.
struct Decision {
  int64_t marker = 0;
  bool accepts_history = false;
  std::string time;
  std::string commit;          // its metadata, as JSON
  bool replaces = false;       // it is a replace commit
  bool is_edit = false;        // it rests on files that others can change, so only its own run may publish it
  std::string completed = {};  // the completion time that it was last offered with
  OpenUpload upload = {};      // of the completed file, which was prepared before the decision
};

struct JournalEntry {
  // The entry after `decided` is published.
  JournalEntry Published() const;

  std::optional<int64_t> marker = {};
  std::vector<std::string> recent = {};  // the instants of the last commits, oldest first
  std::optional<Decision> decided = {};  // of the commit after those
  std::string withdrawn = {};            // the instant of a decision since then that was taken back
};

// The numbered entries of one writer, each created only if absent. Two writers never compete for a file of Hudi's
// timeline, so this is what decides a batch between two runs of a pipeline.
class Journal {
 public:
  static constexpr const char* kFolder = ".hoodie/.lakefeed-commits/";

  Journal(ObjectStore& store, const std::string& writer);

  // Throws kData if the newest entry is damaged, or kConfig if it has a newer version.
  void Refresh();
  const std::optional<JournalEntry>& newest() const { return newest_; }
  // False if another entry has followed newest(). After a long pause that one may have been trimmed, so
  // only a Refresh that still finds this entry the newest proves that it counts.
  [[nodiscard]] bool Append(const JournalEntry& entry);
  // Removes old entries.
  void RemoveOldEntries();

  static std::vector<std::string> Writers(ObjectStore& store);

 private:
  ObjectStore* store_;
  NumberedLog log_;
  int64_t number_ = 0;  // of the newest entry; the first is 1
  std::optional<JournalEntry> newest_;
};

}  // namespace lakefeed::hudi
