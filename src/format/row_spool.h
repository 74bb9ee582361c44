#pragma once

#include <memory>

#include "format/batch.h"

namespace lakefeed {

// Batches that are kept to be read again: in memory up to a limit, and past it in a temporary file that has no name.
// Thread-safe. Throws kUnavailable if that file cannot be written.
class RowSpool {
 public:
  // `memory_bytes` is the most that the spool keeps in memory.
  RowSpool(const Schema& schema, int64_t memory_bytes);
  ~RowSpool();

  // Copies the rows, and gives their number for Get.
  size_t Add(const RowBatch& rows);
  // Returns the batch for which Add gave this number.
  RowBatch Get(size_t number) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lakefeed
