#pragma once

#include <memory>

#include "target/target.h"
#include "target/upsert/key_probe.h"

namespace lakefeed {

// Merges an attempt's rows into a table by their keys. Refreshes. All but `incoming` must outlive the result.
std::unique_ptr<AttemptWriter> NewUpsertWriter(Table& table, const Schema& incoming, const BatchTerms& terms,
                                               const TargetConfig& config, const std::string& pipeline, KeyProbe& probe,
                                               const Runtime& runtime);

}  // namespace lakefeed
