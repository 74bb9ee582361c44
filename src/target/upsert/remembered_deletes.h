#pragma once

#include <vector>

#include "progress/progress_store.h"
#include "target/upsert/key_probe.h"

namespace lakefeed {

// The keys that a pipeline has deleted, each with its ordering and the time. They are Parquet files beside its state,
// each at least twice the size of the next, so that a commit rewrites little.
class RememberedDeletes {
 public:
  // Takes those that are still of use. `columns` and `progress` must outlive it.
  RememberedDeletes(const DeletedKeys& stored, const KeyColumns& columns, int64_t keep_ms, ProgressStore* progress,
                    const Runtime& runtime);

  std::vector<KeyedFile> Files() const;
  // For a row of those files.
  bool IsRemembered(const RowBatch& rows, int64_t row) const;

  // Stores more, whose key rows `give` hands over. They are durable on return.
  void Add(int64_t count, const std::function<void(const BatchConsumer&)>& give, Attempt attempt);
  const DeletedKeys& stored() const { return stored_; }

 private:
  KeyedFile FileOf(const DeletedKeys::Segment& segment) const;

  DeletedKeys stored_;
  const KeyColumns& columns_;
  ProgressStore* progress_;
  int64_t now_ms_;
  int64_t kept_from_ms_;
  Schema schema_;
  FieldNaming naming_;
  const DataFile plain_ = {};
};

}  // namespace lakefeed
