#pragma once

#include <optional>
#include <string>

#include "source/file_config.h"
#include "source/source.h"
#include "target/target.h"

namespace lakefeed {

struct PipelineConfig {
  std::string name = "default";
  FileSourceConfig source = {.name = "0"};
  std::optional<Location> quarantine_path;
  TargetConfig target;
  int64_t interval_ms = 10 * kSecondMs;
  BatchLimits limits = {.bytes_max = kGiB, .files_max = 10'000};
};

// Reads a pipeline file. Throws kConfig, listing every problem with its line.
PipelineConfig LoadPipelineFile(const std::string& path);

// For values that also come from the command line. Each throws kConfig.
BadData ParseBadData(std::string_view text);
std::string ParseTargetFormat(std::string_view text);

// Checks what no single key shows, and fills in what follows from several. Throws kConfig.
void Complete(PipelineConfig& config);

}  // namespace lakefeed
