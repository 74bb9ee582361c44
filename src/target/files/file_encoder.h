#pragma once

#include <functional>
#include <memory>
#include <string>

#include "format/batch.h"
#include "target/target_config.h"

namespace lakefeed::files {

// Turns rows into the bytes of a file that can be ended after any Flush, and still go on. One thread at a time.
class FileEncoder {
 public:
  using Output = std::function<void(std::string_view)>;

  virtual ~FileEncoder() = default;

  virtual void Append(const RowBatch& rows) = 0;
  // Outputs all rows, and frees their memory.
  virtual void Flush() = 0;
  // After a Flush: what would make a whole file of the output.
  virtual std::string ClosingBytes() const = 0;
  // It should take no more flushes.
  virtual bool is_worn() const { return false; }

  // Of the output, if it were flushed now.
  virtual int64_t EstimateBytes() const = 0;
  virtual int64_t MemoryBytes() const = 0;
};

// `schema` must outlive it.
std::unique_ptr<FileEncoder> NewEncoder(const TargetConfig& config, const Schema& schema, FileEncoder::Output output);

// Such as ".json.gz". Throws kConfig for a compression that the format does not have.
std::string_view FileEnding(const TargetConfig& config);

}  // namespace lakefeed::files
