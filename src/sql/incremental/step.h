#pragma once

#include <array>

#include "sql/incremental/algebra.h"

namespace lakefeed::incremental {

// How a step takes in one batch, from the cheapest to the dearest.
enum class Strategy : uint8_t {
  kAppend,  // appends the rows that the new rows make
  kMerge,   // adds what the changed rows make to the stored groups, or subtracts it
  kKeys,    // computes the rows of the keys that the batch touches again
  kWhole,   // computes all rows again
};
inline constexpr std::array<std::string_view, 4> kStrategyNames = {"append", "merge", "keys", "whole"};

// What happens to a table in one batch, or can in any.
struct TableChange {
  bool gains_rows = false;
  bool loses_rows = false;
};

// A part of a query whose rows are stored: in a kept table or, for the last step, in the target.
struct Step {
  // How the step follows one of its scans.
  struct Scan {
    TableId table = 0;
    int number = 0;
    Rows term;  // null if the step is not linear in it; for partial results, the aggregate over the term
    Rows probe;
  };
  // A column of partial results, which for two sets of rows can be merged.
  struct Partial {
    ColumnId column = 0;
    std::string merge;  // the aggregate that does so
  };
  struct Choice {
    Strategy strategy = Strategy::kWhole;
    std::vector<ColumnId> key = {};  // for kKeys, and for kMerge if it has one
  };

  Rows rows;
  std::vector<ColumnId> columns;       // in ascending order
  std::vector<Partial> partials = {};  // if it holds partial results; the first counts each group's rows
  bool can_subtract = false;           // the partial results are exact counts and sums
  // For a target with a key: the columns of that. One row of each key wins, so no other column can be a step's key.
  std::optional<ColumnSet> winner_key = {};

  std::vector<Scan> scans = {};
  ColumnSet finest_key = {};         // if not empty, no other column tells more of its rows apart than these do
  Schema schema = {};                // of its kept table, with a field for each of `columns`
  std::string signature = {};        // equal for steps that compute the same
  std::vector<ColumnId> order = {};  // sorting by these makes the rows of a key quick to find

  // The cheapest strategy for these changes, of which there must be some. Only columns that pass `can_find_by` make a
  // key.
  Choice Choose(const std::function<TableChange(TableId)>& change_of,
                const std::function<bool(ColumnId)>& can_find_by) const;
  // Why a change of this table may affect any row, as a phrase that follows "as".
  std::string CauseOfWhole(TableId table) const;
  // What the step does, for people.
  std::string Describe(const Columns& all) const;
};

}  // namespace lakefeed::incremental
