#pragma once

#include <optional>
#include <set>
#include <string>

#include "table/file_access.h"
#include "table/hudi/write/journal.h"
#include "table/hudi/write/pending_instant.h"
#include "table/table.h"

namespace lakefeed::hudi {

// The commits of one writer. Each takes three steps: an entry of the journal decides it, its completed instant is
// published, and a second entry notes that. One thread at a time.
class Committer {
 public:
  // Reads the journal, and then the timeline.
  Committer(std::string writer, Timeline& timeline, FileAccess& access, const Runtime& runtime);

  const std::string& writer() const { return writer_; }
  Timeline& timeline() const { return timeline_; }
  // The timeline must be listed after the journal is read: all that the journal calls published is then on it.
  void RefreshJournal() { journal_.Refresh(); }
  void Refresh();

  // What the writer has published, and any decision that it has not.
  JournalEntry Current();
  std::optional<int64_t> marker() { return Current().marker; }
  // As Table::FindUndoneCommit.
  std::optional<std::string> FindUndoneCommit();
  // False if a pending instant is being rolled back. Throws OtherDecision if a commit has been decided after the
  // marker `follows`. Looks anew, and is thread-safe.
  bool MayAddFile(const std::string& time, std::optional<int64_t> follows) const;

  // Decides and publishes the commit of a pending instant. Before that, `property_changes` are made. After kOutdated
  // the instant is rolled back. An edit is published only if `still_holds` says so, at a moment when no other edit of
  // ours can be. `completed_before` gets the instants that the commit took into account.
  CommitOutcome Commit(Decision decision, std::optional<int64_t> expected, const TableConfig& options,
                       const Properties& property_changes, const std::function<bool()>& still_holds,
                       std::set<std::string>& completed_before);
  // As Table::Recover. Gives the last commit's instant if the run may have stopped before MendAfterCommit.
  std::optional<std::string> Recover(const TableConfig& options);
  // For a writer whose markers mean nothing: takes the next one with no commit, so that its pending instants have lost.
  void OutdatePending();
  // Rolls back the writer's pending instants whose batch another attempt has won.
  void RollBackLost();

 private:
  std::optional<JournalEntry> FindInArchive();
  std::optional<CommitOutcome> Conclude(const Decision& decision, std::optional<int64_t> expected);
  // False if the table's schema has changed in a way that the commit's files do not suit, or an edit no longer holds.
  bool Offer(Decision& decision, const std::function<bool()>& still_holds, const std::function<bool()>& may_publish);
  void FenceOtherEdits() const;
  bool Withdraw();
  void RecordPublished();
  void RollBackPending(const std::function<bool(const std::string& time, const Authorship&)>& has_lost);
  [[noreturn]] void ThrowRivalled(int64_t marker) const;

  std::string writer_;
  Timeline& timeline_;
  FileAccess& access_;
  const Runtime& runtime_;
  Journal journal_;
  bool has_searched_archive_ = false;
  std::optional<JournalEntry> found_in_archive_;
};

}  // namespace lakefeed::hudi
