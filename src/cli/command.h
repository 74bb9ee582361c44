#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "pipeline/config.h"
#include "pipeline/reset.h"

// The commands, apart from the parsing of their arguments. Each returns the exit code, or throws.
namespace lakefeed::cli {

// A pipeline, given by a file or by flags.
struct PipelineArguments {
  std::string file;
  std::string from;
  std::string to;
  std::optional<std::string> name;
  std::optional<std::string> format;
  std::optional<std::string> bad_data;
  std::vector<std::string> partition_by;
  std::vector<std::string> storage;  // K=V, for source and target
  bool json = false;

  PipelineConfig Load() const;
  void ApplyStorage(StorageOptions& options) const;
};

struct RunArguments {
  bool once = false;
  bool dry_run = false;
  std::optional<int64_t> max_batches;
  std::optional<int> threads;
  std::optional<std::string> memory;
};

int Run(const PipelineArguments& pipeline, const RunArguments& arguments, Runtime& runtime);
int DryRun(const PipelineConfig& config, bool json, const Runtime& runtime);
int Init(const PipelineArguments& pipeline, const Runtime& runtime);
int Validate(const PipelineArguments& pipeline, bool offline, const Runtime& runtime);
// `pipeline.file` may also be a target.
int Status(const PipelineArguments& pipeline, const Runtime& runtime);
int Reset(const PipelineArguments& pipeline, const ResetRequest& request, bool yes, const Runtime& runtime);

// A line of results, on standard output.
void Print(const std::string& line);
void PrintJson(const Json& object);

}  // namespace lakefeed::cli
