#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "source/split_workers.h"

namespace lakefeed {

// Thrown out of a scan whose batch must be revised.
struct AttemptEnded : std::exception {};

// Splits as a relation. SQL may scan it several times, in part or not at all; each bad record is still handed on
// once, and each split gets its report.
class SplitRelation {
 public:
  using ReaderMaker = std::function<std::unique_ptr<SplitReader>(ReadSink)>;

  // `sink.rows` sees every batch that is read, with all its columns. The sink must be thread-safe.
  SplitRelation(Schema schema, std::vector<Split> splits, ReaderMaker new_reader, ReadSink sink,
                const Runtime& runtime);

  // Its scans must end before what the readers use. Arrivals count the splits from `first_split`. With `keeps_order`,
  // one thread gets the rows in the order of their arrivals.
  Relation relation(int64_t first_split, bool keeps_order) const;
  // The findings so far.
  std::vector<std::string> findings() const;
  // After all scans: reads the splits that none of them has finished, unless there are findings.
  ReadResult Finish();

 private:
  class Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace lakefeed
