#pragma once

#include <optional>
#include <string>

#include "table/move.h"

namespace lakefeed::relocate {

// The new root, and the note in it that says which move it belongs to. The note is written before anything else, so
// a folder with files and no note holds something else.
class Destination {
 public:
  // What a rerun must repeat.
  struct Claim {
    std::string source;
    std::string table_id;
    std::string mode;
  };

  // Reads the note. Throws kData if it is damaged, or kConfig if it has a newer version.
  Destination(std::shared_ptr<ObjectStore> root, std::string_view progress_folder);

  ObjectStore& store() const { return *root_; }
  bool is_new() const { return is_new_; }
  bool HasRecordOf(const std::string& table_id) const { return !is_new_ && claim_.table_id == table_id; }
  // When the last run ended, on the store's clock, if it ended well; else -1.
  int64_t finished_ms() const { return finished_ms_; }

  // Throws kConfig unless it is empty, or this move's own. With `may_hold_files`, it need not be empty.
  void RequireFreeFor(const Claim& claim, bool may_hold_files);
  // Throws kData if one of them was not made by this move.
  void RequireOffered(const CommitNames& commits) const;

  void Begin();
  // Before these commits can appear.
  void Offer(CommitNames commits);
  void Finish();

 private:
  std::string Encode(bool is_finished) const;

  std::shared_ptr<ObjectStore> root_;
  std::string key_;
  bool is_new_ = true;
  bool has_begun_ = false;
  int64_t finished_ms_ = -1;
  Claim claim_;
  CommitNames offered_;
};

// Throws kConfig if the new root is, holds or lies in one of the table's. `access` reaches the table.
void RequireApart(const MoveTerms& terms, FileAccess& access, bool has_record);
// Throws kConfig if the store holds any object.
void RequireEmpty(ObjectStore& store);

}  // namespace lakefeed::relocate
