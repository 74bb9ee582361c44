#pragma once

#include <memory>

#include "format/batch.h"
#include "storage/runtime.h"

// Where a query's rows go.
namespace lakefeed::cli {

class ResultWriter {
 public:
  virtual ~ResultWriter() = default;
  virtual void Write(const RowBatch& rows) = 0;
  virtual void Finish() = 0;
};

enum class ResultFormat : uint8_t { kCsv, kJson, kParquet };

// By the end of the name. Throws kConfig.
ResultFormat FormatOfFile(const Location& file);

// To `upload`, where nothing shows before Finish; or to standard output if that is null.
std::unique_ptr<ResultWriter> NewResultWriter(const Schema& schema, ResultFormat format,
                                              std::unique_ptr<Upload> upload);

// The first rows in columns, for a terminal this wide.
std::unique_ptr<ResultWriter> NewTerminalTable(const Schema& schema, size_t width);

}  // namespace lakefeed::cli
