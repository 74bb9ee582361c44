#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compat/arroyo/import_request.h"
#include "compat/arroyo/positions.h"
#include "compat/arroyo/sink_file.h"

namespace lakefeed::arroyo {

struct ImportPlan {
  std::string checkpoint;  // its folder
  std::string job;
  int64_t epoch = 0;
  std::string sink;
  Layout layout = Layout::kV2;
  int64_t file_index = 0;
  int64_t delta_version = -1;

  bool was_done = false;  // by an earlier try; the rest is then empty
  Location folder;        // of the files
  std::vector<SinkFile> files;
  std::vector<Position> positions;
  std::vector<std::string> warnings;
};

// Finishes the files of a checkpoint's sink, and commits those that the target lacks together with the sources'
// positions, as the pipeline's first batch. It checks all that it can, and calls `show`, before it changes anything.
// After a failure at any point it can be run again. `storage` is for the checkpoint.
void Import(const ImportRequest& request, const StorageOptions& storage, PipelineConfig config, const Runtime& runtime,
            const std::function<void(const ImportPlan&)>& show);

}  // namespace lakefeed::arroyo
