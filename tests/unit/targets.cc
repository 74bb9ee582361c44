#include "targets.h"

#include <fstream>

#include "table/delta/delta_log.h"

namespace lakefeed::test {
namespace {

void ConfigureDelta(TargetConfig& config, bool forgetful) {
  config.format = "delta";
  config.settings.properties["delta.checkpointInterval"] = forgetful ? "1" : "2";
  if (forgetful) config.settings.properties["delta.logRetentionDuration"] = "interval 0 seconds";
}

std::vector<std::string> DeltaFiles(ObjectStore& store) {
  delta::DeltaLog log(store);
  log.Load();
  std::vector<std::string> keys;
  log.VisitFileActions([&](const std::string& name, Json& action) {
    if (name == "add") keys.push_back(log.KeyOfPath(action["path"].get<std::string>()));
  });
  return keys;
}

bool IsDeltaCommit(const std::string& path) { return path.contains("/_delta_log/") && path.ends_with(".json"); }

void OverwriteDeltaCommit(const std::string& path) {
  std::ofstream(path) << R"({"commitInfo":{"operation":"WRITE"}})" << '\n';
}

}  // namespace

const std::vector<TargetKind>& TargetKinds() {
  static const std::vector<TargetKind> kKinds = {
      {"delta", ConfigureDelta, DeltaFiles, IsDeltaCommit, OverwriteDeltaCommit},
  };
  return kKinds;
}

}  // namespace lakefeed::test
