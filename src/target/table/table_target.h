#pragma once

#include "target/target.h"

namespace lakefeed {

// The target for a Delta, Iceberg or Hudi table, which need not exist yet.
std::unique_ptr<Target> OpenTableTarget(const TargetConfig& config, const std::string& pipeline,
                                        const Runtime& runtime);

}  // namespace lakefeed
