#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "target/table/stored_rows.h"
#include "target/upsert/remembered_deletes.h"
#include "target/upsert/upsert_batch.h"

namespace lakefeed {

// Which rows of a batch win against a table, and which of the table's they displace.
class UpsertPlan {
 public:
  // The positions of one file's rows that the batch replaces or deletes.
  struct Losses {
    DataFile file;
    RowSet replaced = {};
    RowSet deleted = {};
    // If the file gives its rows ids: the position of each replaced row, with the number of the row that replaces it.
    std::vector<std::pair<int64_t, int64_t>> heirs = {};
  };

  // Finds the batch's keys in the table. `snapshot` is null if there is nothing to merge with. `batch`, `columns` and
  // `probe` must outlive the plan.
  UpsertPlan(const UpsertBatch& batch, const KeyColumns& columns, const std::shared_ptr<const TableSnapshot>& snapshot,
             const RememberedDeletes& remembered, bool orders_against_table, KeyProbe& probe);

  // Whether the plan is still right for a later snapshot. It is not if that snapshot has changed a file that held one
  // of the batch's keys, or has such a key in another file.
  bool HoldsIn(const std::shared_ptr<const TableSnapshot>& later);

  // For each row of the batch, by number: whether it wins and is to be written.
  const std::vector<bool>& written() const { return written_; }
  // For each row of the batch, by number: whether it is written in place of a stored row.
  const std::vector<bool>& updating() const { return updating_; }
  // For each row of the batch, by number: whether it wins and deletes its key.
  const std::vector<bool>& deleting() const { return deleting_; }
  // What each affected file loses. The keys only tell the files apart.
  const std::map<size_t, Losses>& losses() const { return losses_; }

 private:
  class Candidates;

  const Filter& bounds();
  void Resolve(BatchKeys& keys, Candidates& stored, const RememberedDeletes& remembered, bool orders_against_table);

  const UpsertBatch& batch_;
  const KeyColumns& columns_;
  KeyProbe& probe_;
  std::optional<Filter> bounds_;
  std::set<std::string> seen_;  // the states of the files that might have held a key
  std::set<std::string> met_;   // the states of the files that did hold one

  std::vector<bool> written_;
  std::vector<bool> updating_;
  std::vector<bool> deleting_;
  std::map<size_t, Losses> losses_;
};

}  // namespace lakefeed
