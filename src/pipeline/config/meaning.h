#pragma once

#include "pipeline/config/config.h"

namespace lakefeed {

// Decides what a pipeline means, and sets its sources up for that. `config` must be complete otherwise, and `flow` is
// that of its script, if it has one. Throws kConfig for a pipeline whose target could not be kept right.
void DecideMeaning(PipelineConfig& config, std::shared_ptr<const ScriptFlow> flow);

}  // namespace lakefeed
