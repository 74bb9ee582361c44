#pragma once

#include <optional>
#include <string>

#include "table/move.h"

namespace lakefeed::relocate {

// The folder that a table moves to, and the relocation record in it, which says which move the folder belongs to. The
// record is written before anything else, so a folder with files and no record holds something else.
class Destination {
 public:
  // Identifies a move. A later run may continue the move only if its claim is equal.
  struct Claim {
    std::string source;    // the table's old root
    std::string table_id;  // from TableMove::TableId
    std::string mode;      // the flags that change what is moved, as the command line spells them
  };

  // Reads the relocation record, if there is one. Throws kData if the record is damaged, or kConfig if a newer version
  // of lakefeed wrote it.
  Destination(std::shared_ptr<ObjectStore> root, std::string_view progress_folder);

  ObjectStore& store() const { return *root_; }
  // Whether the folder had no relocation record when this object was made.
  bool is_new() const { return is_new_; }
  bool HasRecordOf(const std::string& table_id) const { return !is_new_ && claim_.table_id == table_id; }
  // When the previous run finished, on the store's clock; -1 if there was none, or it did not finish.
  int64_t finished_ms() const { return finished_ms_; }

  // Throws kConfig unless the folder is empty or its relocation record has this claim. With `may_hold_files`, a folder
  // that has no record need not be empty. Remembers the claim for Begin.
  void RequireFreeFor(const Claim& claim, bool may_hold_files);
  // Throws kConfig if any of `commits` is not listed in the relocation record, which means that another writer has
  // committed at the destination.
  void RequireOffered(const CommitNames& commits) const;

  // Writes the relocation record, marked as unfinished. Later calls do nothing. Throws kConfig if another relocation
  // has just created a record here.
  void Begin();
  // Replaces the relocation record's list of the commits that this move may have put at the destination. Must be called
  // before those commits can appear there.
  void Offer(CommitNames commits);
  // Marks the relocation record as finished.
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

// Throws kConfig if the new root equals, contains or lies inside one of the table's roots. `access` reaches the source
// table, and `has_record` says whether the new root has a relocation record.
void RequireApart(const MoveTerms& terms, FileAccess& access, bool has_record);
// Throws kConfig if the store holds any object.
void RequireEmpty(ObjectStore& store);

}  // namespace lakefeed::relocate
