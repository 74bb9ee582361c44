#pragma once

#include <memory>
#include <string>

#include "table/hudi/file_slices.h"
#include "table/hudi/merge_rules.h"
#include "table/hudi/read/column_history.h"

namespace lakefeed::hudi {

// What the merges of all the file slices of one snapshot share.
struct MergeContext {
  Timeline timeline;
  std::string at;  // the instant that is being read
  std::shared_ptr<FileAccess> access;
  Schema schema;  // with field ids; includes the meta columns and kOperationColumn
  ColumnHistory history;
};

// Streams the columns `wanted` of a slice's rows, after its logs are applied by key. The records of the logs are held
// in memory, and the base file is streamed. The arguments must outlive the stream.
BatchStream MergeSlice(const MergeContext& context, const MergeRules& rules, const FileSlice& slice,
                       const FileConstants& constants, const Schema& wanted);

}  // namespace lakefeed::hudi
