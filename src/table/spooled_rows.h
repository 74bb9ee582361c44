#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "table/relation.h"

namespace lakefeed {

// Rows that are kept to be read again, in memory up to a limit and then in a temporary file. Each has a number, from 0,
// in the order in which they were added. Copies share the rows.
class SpooledRows {
 public:
  // Receives some rows out of a run whose numbers start at `first`.
  using Visitor = std::function<void(const RowBatch& rows, int64_t first)>;

  SpooledRows(Schema schema, int64_t memory_bytes);

  const Schema& schema() const;
  int64_t size() const;

  // Copies the rows. Thread-safe, but must not run beside a reading.
  void Add(const RowBatch& rows) const;
  // Visits all rows, or those whose numbers are true in `chosen`, in order.
  void Visit(const Visitor& visit, const std::vector<bool>* chosen = nullptr) const;
  Relation relation() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

// The rows whose numbers are true in `chosen`, out of a batch whose numbers start at `first`.
RowBatch ChosenAmong(const RowBatch& rows, int64_t first, const std::vector<bool>& chosen);

}  // namespace lakefeed
