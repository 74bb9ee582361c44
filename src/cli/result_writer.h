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
  // Ends the output. Call it once, after the last Write.
  virtual void Finish() = 0;
};

enum class ResultFormat : uint8_t { kCsv, kJson, kParquet };

// The format that the ending of a file's name stands for. Throws kConfig for any other ending.
ResultFormat FormatOfFile(const Location& file);

// A writer to `upload`, where nothing shows before Finish, or to standard output if that is null.
std::unique_ptr<ResultWriter> NewResultWriter(const Schema& schema, ResultFormat format,
                                              std::unique_ptr<Upload> upload);

// A writer that prints the first rows in columns, for a terminal of this width.
std::unique_ptr<ResultWriter> NewTerminalTable(const Schema& schema, size_t width);

}  // namespace lakefeed::cli
