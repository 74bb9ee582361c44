#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "source/split_workers.h"

namespace lakefeed {

// Thrown out of a scan whose batch must be revised.
struct AttemptEnded : std::exception {};

// Presents splits to SQL as a relation. SQL may scan it several times, in part or not at all; each bad record is still
// handed on once, and each split gets its report.
class SplitRelation {
 public:
  using ReaderMaker = std::function<std::unique_ptr<SplitReader>(ReadSink)>;

  // `sink.rows` sees every batch that is read, with all its columns. The sink must be thread-safe.
  SplitRelation(Schema schema, std::vector<Split> splits, ReaderMaker new_reader, ReadSink sink,
                const Runtime& runtime);

  // The relation for SQL. Its scans must end before anything that the readers use is destroyed. A row's arrival, its
  // place in the input's order, numbers the splits from `first_split`. With `keeps_order`, a scan on one thread gets
  // the rows in the order of their arrivals.
  Relation relation(int64_t first_split, bool keeps_order) const;
  // The findings that the scans have reported so far.
  std::vector<std::string> findings() const;
  // Reads the splits that no scan has finished, unless there are findings, and returns the outcome for all splits. Call
  // it after all scans.
  ReadResult Finish();

 private:
  class Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace lakefeed
