#pragma once

#include <memory>

#include "format/json/json_tree.h"
#include "format/parquet/parquet_writer.h"
#include "format/row_builder.h"
#include "table/delta/delta_log.h"

namespace lakefeed::delta {

// Streams a table's actions into a classic checkpoint, with statistics in the forms that the table asks for: as JSON
// text, as structs, or both.
class CheckpointFile {
 public:
  CheckpointFile(const DeltaLog& log, std::unique_ptr<Upload> upload);

  // Appends one action. Throws kData if one of its members has the wrong type.
  void Add(std::string_view name, const Json& body);
  // Finishes the upload, and returns what `_last_checkpoint` should say of this checkpoint.
  Json Finish(int64_t version);

 private:
  // Adds a row for one action, given as its name and its JSON members. False if they do not fit the schema.
  bool TryAdd(std::string_view name, std::string_view members);

  const bool has_json_stats_;
  const bool has_struct_stats_;
  const Schema schema_;
  const bool has_struct_partitions_;
  const std::unique_ptr<Upload> upload_;
  ParquetWriter writer_;
  RowBuilder rows_;
  JsonTree tree_;
  size_t pending_bytes_ = 0;
};

}  // namespace lakefeed::delta
