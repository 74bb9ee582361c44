#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/config/config.h"

// Hudi Streamer's flags and properties, as a pipeline.
namespace lakefeed::compat {

struct StreamerFlag {
  enum class Fate : uint8_t { kHonoured, kIgnored, kRefused };

  const char* name;
  bool takes_value;
  Fate fate;
  const char* help = "";
};
// All but --hoodie-conf, which repeats.
std::span<const StreamerFlag> StreamerFlags();

struct StreamerArguments {
  std::map<std::string, std::string> flags;  // a switch has an empty value
  std::vector<std::string> settings;         // of --hoodie-conf
  StorageOptions storage;

  bool Has(const std::string& flag) const { return flags.contains(flag); }
  std::string Value(const std::string& flag, std::string_view fallback = "") const;
  // Both throw kConfig.
  std::string Required(const std::string& flag) const;
  int64_t Number(const std::string& flag, int64_t fallback) const;
};

// The pipeline is complete. Throws kConfig, naming it, for a setting that could change the result and that we lack.
PipelineConfig TranslateStreamer(const StreamerArguments& arguments);

}  // namespace lakefeed::compat
