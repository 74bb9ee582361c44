#pragma once

#include <memory>

#include "target/target.h"
#include "target/upsert/key_probe.h"

namespace lakefeed {

// Refreshes the table, and makes a writer that merges an attempt's rows into it by their keys. All arguments but
// `incoming` must outlive the writer.
std::unique_ptr<AttemptWriter> NewUpsertWriter(Table& table, const Schema& incoming, const BatchTerms& terms,
                                               const TargetConfig& config, const std::string& pipeline, KeyProbe& probe,
                                               const Runtime& runtime);

}  // namespace lakefeed
