#pragma once

#include "format/batch.h"
#include "pipeline/config/config.h"

namespace lakefeed {

// Gives rows from SQL or a table the columns that the target declares, or the types that it has. Thread-safe.
class OutputFit {
 public:
  // `existing` are the target's columns. Throws kConfig if nothing would be written.
  OutputFit(const Schema& produced, const Schema& existing, const PipelineConfig& config);

  const Schema& schema() const { return fitted_; }
  // Throws kData for a value that its new type cannot hold.
  RowBatch Apply(const RowBatch& rows) const;

 private:
  std::vector<size_t> kept_;
  bool keeps_all_;
  Schema named_;  // the kept columns, under the names for writing
  Schema fitted_;
  bool casts_;
};

}  // namespace lakefeed
