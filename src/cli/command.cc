#include "cli/command.h"

#include <cstdio>

#include "base/json.h"

namespace lakefeed::cli {

PipelineConfig PipelineArguments::Load() const {
  if (file.empty() ? from.empty() || to.empty() : !from.empty() || !to.empty()) {
    throw Error(ErrorKind::kConfig, "give either a pipeline file, or both --from and --to");
  }
  PipelineConfig config = file.empty() ? PipelineConfig() : LoadPipelineFile(file);
  if (file.empty()) {
    config.source.path = Location::Parse(from);
    config.target.path = Location::Parse(to);
  }
  if (name) config.name = *name;
  if (format) config.target.format = ParseTargetFormat(*format);
  if (bad_data) config.source.bad_data = ParseBadData(*bad_data);
  if (!partition_by.empty()) config.target.table.partition_by.clear();
  for (const std::string& field : partition_by)
    config.target.table.partition_by.push_back(PartitionField::Parse(field));
  ApplyStorage(config.source.storage);
  ApplyStorage(config.target.storage);
  Complete(config);
  return config;
}

void PipelineArguments::ApplyStorage(StorageOptions& options) const {
  for (const std::string_view setting : storage) {
    const size_t equals = setting.find('=');
    if (equals == std::string_view::npos)
      throw Error(ErrorKind::kConfig, "--storage takes KEY=VALUE, such as region=eu-west-1");
    options.Set(setting.substr(0, equals), setting.substr(equals + 1));
  }
}

void Print(const std::string& line) {
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fputc('\n', stdout);
  std::fflush(stdout);
}

void PrintJson(const Json& object) { Print(DumpJson(object)); }

}  // namespace lakefeed::cli
