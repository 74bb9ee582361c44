#pragma once

#include "table/table.h"

namespace lakefeed {

// One data file while rows go into it. One thread at a time.
class FileWriter {
 public:
  virtual ~FileWriter() = default;

  // Comes before the first rows, on the thread that has them. The file may then have rows of its own.
  virtual void Start() {}
  virtual void Append(const RowBatch& rows) = 0;
  virtual int64_t rows() const = 0;
  // The size that the file would have if it were closed now.
  virtual int64_t EstimateBytes() const = 0;
  // Encodes all its rows, and returns its size so far.
  virtual int64_t Flush() = 0;

  virtual int64_t MemoryBytes() const = 0;
  // Frees most of that. False if only closing would.
  virtual bool Spill() = 0;
  // Makes it durable.
  virtual PendingFile Close() = 0;
};

}  // namespace lakefeed
