#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "progress/state.h"
#include "storage/object_store.h"

namespace lakefeed {

// Stores one pipeline's progress: its state objects, their attachments (further objects that a state refers to) and its
// intent records. Each is named after the attempt that wrote it.
class ProgressStore {
 public:
  // `store` is rooted at the pipeline's own folder. If it is null there is no progress, and none can be stored.
  explicit ProgressStore(std::shared_ptr<ObjectStore> store) : store_(std::move(store)) {}

  // Whether there is a store for progress. The other functions may be called only if there is.
  bool has_place() const { return store_ != nullptr; }
  const Location& root() const { return store_->root(); }

  // Reads the state that `attempt` stored. Throws DamagedFile if it is missing or damaged.
  State Load(Attempt attempt) const;
  // Whether `attempt` has stored a state, committed or not.
  bool Has(Attempt attempt) const;
  // Reads the state that was stored before the first batch, as batch 0, if there is one.
  std::optional<State> LoadStart() const;
  // Stores a state durably under its attempt's name. Returns false if a different state has that name.
  [[nodiscard]] bool Save(const State& state);
  // Overwrites the state of batch 0, as is needed when a source is added before the first batch.
  void ReplaceStart(const State& state);
  // An attempt at the highest batch that has a state object, committed or not; batch 0 if none has.
  Attempt NewestAttempt() const;

  // The key of an attachment that `attempt` writes, which ends in a dot and `suffix`.
  static std::string AttachmentName(Attempt attempt, std::string_view suffix);
  // The store that holds the attachments, under the keys that AttachmentName gives.
  ObjectStore& attachments() const { return *store_; }
  const std::shared_ptr<ObjectStore>& shared_attachments() const { return store_; }

  // Lists the objects to copy when the pipeline moves to another place, where `committed` is to be its last commit.
  // Intent records and the states of later batches are left out.
  std::vector<ObjectInfo> ListToCarry(Attempt committed) const;
  // Whether the state of `committed` is here, undamaged, with all the attachments of its sources and state stores.
  bool HasWhole(Attempt committed) const;

  // Stores an intent record, which says that attempts with the tag of `first` may have left files behind. A run writes
  // it before the tag's first file, so that the target needs to be searched for such files only after a crash or a lost
  // race. Also checks that the store honours create-if-absent, and throws kConfig if it does not.
  void WriteIntent(Attempt first);
  // Deletes the intent record that was written for `first`, if it is there.
  void RemoveIntent(Attempt first);
  // Returns, for each stored intent record, the attempt that it was written for.
  std::vector<Attempt> ListIntents() const;

  // Records which files the commit of `attempt` takes, where tasks wrote the files and some tasks ran more than once.
  // RemoveGarbage removes the attempt's other files. Returns false if different files were chosen before.
  [[nodiscard]] bool ChooseFiles(Attempt attempt, const std::set<std::string>& names);

  // Removes the states, attachments, intent records and uploads that no run can need now that `committed` has landed.
  // If data files may have been left behind, first calls `remove_files` with a filter that selects those which no
  // commit can name; the callee must remove them.
  void RemoveGarbage(const State& committed, const std::function<void(const FileFilter&)>& remove_files);

 private:
  std::shared_ptr<ObjectStore> store_;
};

}  // namespace lakefeed
