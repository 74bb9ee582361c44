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

  // Throws kData for a member of the wrong type.
  void Add(std::string_view name, const Json& body);
  // Gives what `_last_checkpoint` should say of it.
  Json Finish(int64_t version);

 private:
  // Each row is one action, given as its name and its members.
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
