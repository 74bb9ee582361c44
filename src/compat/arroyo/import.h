#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compat/arroyo/import_request.h"
#include "compat/arroyo/positions.h"
#include "compat/arroyo/sink_file.h"

namespace lakefeed::arroyo {

// What an import has found and is about to do, for showing to a person.
struct ImportPlan {
  std::string checkpoint;  // the checkpoint's folder
  std::string job;
  int64_t epoch = 0;
  std::string sink;
  Layout layout = Layout::kV2;
  int64_t file_index = 0;
  int64_t delta_version = -1;

  bool was_done = false;  // an earlier try has done the import; the members below are then empty
  Location folder;        // the folder of the sink's files
  std::vector<SinkFile> files;
  std::vector<Position> positions;
  std::vector<std::string> warnings;
};

// Finishes the files of a checkpoint's sink, and commits those that the target lacks together with the sources'
// positions, as the pipeline's first batch. Checks all that it can, and calls `show`, before it changes anything. After
// a failure at any point the import can be run again. `storage` is for the checkpoint.
void Import(const ImportRequest& request, const StorageOptions& storage, PipelineConfig config, const Runtime& runtime,
            const std::function<void(const ImportPlan&)>& show);

}  // namespace lakefeed::arroyo
