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

// One pipeline's state objects and their attachments, all named after the attempt that wrote them.
class ProgressStore {
 public:
  // `store` is rooted at the pipeline's own folder. If it is null there is no progress, and none can be stored.
  explicit ProgressStore(std::shared_ptr<ObjectStore> store) : store_(std::move(store)) {}

  bool has_place() const { return store_ != nullptr; }
  const Location& root() const { return store_->root(); }

  // Throws DamagedFile if the state is missing or damaged.
  State Load(Attempt attempt) const;
  bool Has(Attempt attempt) const;
  // What was recorded before the first batch, if anything.
  std::optional<State> LoadStart() const;
  // False if another state has that name. Durable on return.
  [[nodiscard]] bool Save(const State& state);
  // For a source that was added before the first batch.
  void ReplaceStart(const State& state);
  // An attempt at the highest batch that has a state object, committed or not; batch 0 if none has.
  Attempt NewestAttempt() const;

  static std::string AttachmentName(Attempt attempt, std::string_view suffix);
  // Attachments are objects of this store, under their names.
  ObjectStore& attachments() const { return *store_; }

  // What a pipeline needs at another place, where its last commit is to be this one.
  std::vector<ObjectInfo> ListToCarry(Attempt committed) const;
  // Whether that state is here with all its attachments.
  bool HasWhole(Attempt committed) const;

  // A note says that a tag may have left files behind. It is written before the tag's first file, so
  // that the target is searched for such files only after a crash or a lost race.
  // Writing one also proves that the store honours create-if-absent.
  void WriteIntent(Attempt first);
  void RemoveIntent(Attempt first);
  std::vector<Attempt> ListIntents() const;

  // Where tasks wrote an attempt's files, some more than once: names those that its commit takes. The others are
  // removed by RemoveGarbage. False if other files were chosen before.
  [[nodiscard]] bool ChooseFiles(Attempt attempt, const std::set<std::string>& names);

  // Removes what no run can need now that `committed` has landed. `remove_files` is called, if need be,
  // to remove the data files that it is told no commit can name.
  void RemoveGarbage(const State& committed, const std::function<void(const FileFilter&)>& remove_files);

 private:
  std::shared_ptr<ObjectStore> store_;
};

}  // namespace lakefeed
