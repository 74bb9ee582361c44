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
  // The places of a file's rows that go.
  struct Losses {
    DataFile file;
    RowSet replaced = {};
    RowSet deleted = {};
    // If the file gives its rows ids: the place of each replaced row, with the number of the row that replaces it.
    std::vector<std::pair<int64_t, int64_t>> heirs = {};
  };

  // `snapshot` is null if there is nothing to merge with. `batch`, `columns` and `probe` must outlive it.
  UpsertPlan(const UpsertBatch& batch, const KeyColumns& columns, const std::shared_ptr<const TableSnapshot>& snapshot,
             const RememberedDeletes& remembered, bool orders_against_table, KeyProbe& probe);

  // False if a later snapshot has changed a file that held one of the batch's keys, or has such a key in another.
  bool HoldsIn(const std::shared_ptr<const TableSnapshot>& later);

  // By the numbers of the batch's rows.
  const std::vector<bool>& written() const { return written_; }
  const std::vector<bool>& updating() const { return updating_; }
  const std::vector<bool>& deleting() const { return deleting_; }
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
  std::set<std::string> met_;   // and of those that did

  std::vector<bool> written_;
  std::vector<bool> updating_;
  std::vector<bool> deleting_;
  std::map<size_t, Losses> losses_;
};

}  // namespace lakefeed
