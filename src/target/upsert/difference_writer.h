#pragma once

#include <memory>

#include "target/target.h"
#include "target/upsert/key_probe.h"

namespace lakefeed {

// Makes a writer with a RowReplacer, for the table as of its last Refresh. Nothing may refresh it until Finish. If the
// target upserts, only the winner of each key among the attempt's rows counts, and the stored rows have no say in that.
// All arguments but `incoming` and `terms` must outlive the writer.
std::unique_ptr<AttemptWriter> NewDifferenceWriter(Table& table, const Schema& incoming, const BatchTerms& terms,
                                                   const TargetConfig& config, const std::string& pipeline,
                                                   KeyProbe& probe, const Runtime& runtime);

}  // namespace lakefeed
